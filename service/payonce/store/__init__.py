"""What is kept, and how it is read back. The same tables serve every database."""
