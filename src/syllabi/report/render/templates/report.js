const buttons = document.querySelectorAll(".switch button");

for (const button of buttons) {
  button.addEventListener("click", () => {
    const before = button.getBoundingClientRect().top;
    for (const other of buttons) other.setAttribute("aria-pressed", other.value === button.value);
    for (const part of document.querySelectorAll("[data-axis]")) {
      part.hidden = part.dataset.axis !== button.value;
    }
    // The tables above may have changed height; keep the button under the pointer.
    scrollBy(0, button.getBoundingClientRect().top - before);
  });
}

await Promise.all(
  Array.from(document.querySelectorAll(".chart"), (chart) => {
    const spec = JSON.parse(chart.querySelector("script").textContent);
    for (const param of spec.params ?? []) if (param.name === "on_screen") param.value = true;
    return vegaEmbed(chart, spec, { renderer: "svg", actions: false, ast: true });
  }),
);
document.body.classList.add("drawn");
