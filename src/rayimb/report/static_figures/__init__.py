"""PDF and SVG files of figures. Matplotlib draws the plotly JSON that the pages display."""
