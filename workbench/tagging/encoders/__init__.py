"""The taggers that read text with a pretrained transformer."""
