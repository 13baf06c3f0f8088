"""Results as documents, and documents as HTML or terminal text."""
