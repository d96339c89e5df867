// Concatenated after common.js and operating_point.js into one inline module.

for (const element of document.querySelectorAll(".plot")) {
  await renderFigure(element, readEmbeddedFigure(element));
  // Yield to the event loop, so that the page scrolls while the remaining figures render.
  await new Promise((resolve) => setTimeout(resolve));
}
document.body.dataset.ready = "";
