"""Arithmetic on plain numbers as machine code, through LLVM."""
