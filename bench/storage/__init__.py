"""Result rows, result directories and the other files that commands write."""
