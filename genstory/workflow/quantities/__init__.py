"""What a paper reports: any quantity of an answer, with its uncertainty."""
