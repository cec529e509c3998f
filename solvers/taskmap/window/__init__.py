"""One window as every method sees it: its step objective and its mapping problem."""
