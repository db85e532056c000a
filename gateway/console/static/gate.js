// The server works out every threshold's figures; the slider only chooses which to show.
const form = document.getElementById("gate");
const slider = form.elements.threshold;
const bins = [...form.querySelectorAll(".bin")];
const cursor = document.getElementById("cursor");

function show() {
  const chosen = Math.round(slider.valueAsNumber * (bins.length - 1));
  const figures = bins[chosen].dataset;
  for (const [name, value] of Object.entries(figures)) {
    form.elements[`${name}-shown`].value = value;
  }
  bins.forEach((bin, place) => {
    bin.classList.toggle("expanded", place < chosen);
    bin.classList.toggle("first_pass", place >= chosen);
  });
  for (const end of ["x1", "x2"]) cursor.setAttribute(end, bins[chosen].getAttribute("x"));
  slider.setAttribute("aria-valuetext", `${figures.threshold}, expanding ${figures.share}`);
}

slider.addEventListener("input", show);
show();
