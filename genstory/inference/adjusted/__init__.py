"""The MLE as an applied paper reports it: by REML, or with sandwich errors."""
