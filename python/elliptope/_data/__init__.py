"""Arguments as users hold them: numbers, labels, matrices and tables."""
