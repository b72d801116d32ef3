"""What the product needs of the operating system: files, locks, processes, cancellation and redaction."""
