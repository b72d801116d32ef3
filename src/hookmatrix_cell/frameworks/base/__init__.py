"""What every framework's folder implements, and the helpers that they share."""
