"""What rule texts are made of: field types, expressions, templates and secrets."""
