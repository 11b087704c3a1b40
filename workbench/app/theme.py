"""The app's Streamlit theme options. Further styles are in browser/app.css."""

THEME = {
    "theme.baseRadius": "0.6rem",
    "theme.headingFontSizes": ["1.9rem", "1.35rem", "1.1rem"],
    "theme.headingFontWeights": [700, 600, 600],
    "theme.showWidgetBorder": True,
    "theme.showSidebarBorder": True,
    "theme.paddingTop": "0.5rem",
    "theme.paddingBottom": "3rem",
    "theme.light.primaryColor": "#4f46e5",
    "theme.light.backgroundColor": "#fcfcfe",
    "theme.light.secondaryBackgroundColor": "#f3f4f9",
    "theme.light.textColor": "#1c2030",
    "theme.light.borderColor": "#dfe1ec",
    "theme.dark.primaryColor": "#6d6af0",
    "theme.dark.backgroundColor": "#11131a",
    "theme.dark.secondaryBackgroundColor": "#1a1d28",
    "theme.dark.textColor": "#e8eaf2",
    "theme.dark.borderColor": "#2e3344",
}
