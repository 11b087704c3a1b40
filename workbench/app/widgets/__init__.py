"""Streamlit widgets and HTML elements that several pages share."""
