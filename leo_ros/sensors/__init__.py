"""Messages, bags and files in, one Frame out."""
