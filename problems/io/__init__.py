"""Reading and writing: files, instance and solution documents, and users' tables."""
