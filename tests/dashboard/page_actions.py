"""Actions on a dashboard page in a browser."""

TRIAL_COLUMN = 1
METHOD_COLUMN = 2
STATUS_COLUMN = 3
SCORE_COLUMN = 4


def read_column(page, column_number):
    return page.locator(f"#trials tbody td:nth-child({column_number})").all_text_contents()


def wait_for_figure(page, name):
    plot = page.locator(f'[data-figure="{name}"]').first
    plot.scroll_into_view_if_needed()
    plot.and_(page.locator("[data-drawn]")).wait_for()
    return plot


def drag_mouse(page, plot, start, end):
    """Drag from `start` to `end`, which are (x, y) fractions of the width and height of `plot`."""
    box = plot.locator(".nsewdrag").bounding_box()

    def convert_to_pixels(x_fraction, y_fraction):
        return box["x"] + x_fraction * box["width"], box["y"] + y_fraction * box["height"]

    page.mouse.move(*convert_to_pixels(*start))
    page.mouse.down()
    page.mouse.move(*convert_to_pixels(*end), steps=4)
    page.mouse.up()


def brush_ctgan_trials(page):
    """Drag along the top of the second axis of the parallel coordinates, which is the method."""
    plot = wait_for_figure(page, "parallel")
    axis_count = plot.evaluate("plot => plot.layout.xaxis.tickvals.length")
    drag_mouse(page, plot, (1.2 / axis_count, 0.02), (1.8 / axis_count, 0.3))
