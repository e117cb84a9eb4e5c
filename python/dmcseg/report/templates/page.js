"use strict";
const byId = (id) => document.getElementById(id);
const all = (selector) => document.querySelectorAll(selector);
const slices = JSON.parse(byId("frames").textContent);

function show() {
  const position = byId("slice").valueAsNumber;
  const layer = byId("layer").selectedIndex;
  const slice = slices[position];
  all(".scan").forEach((image, contrast) => (image.src = slice.scans[contrast]));
  byId("under").src = slice.scans[byId("contrast").selectedIndex];
  byId("labels").src = slice.layers[layer];
  byId("labels").style.opacity = byId("opacity").value / 100;
  all(".legend").forEach((legend, index) => (legend.hidden = index !== layer));
  byId("slice-number").value = slice.index;
  byId("opacity-number").value = `${byId("opacity").value}%`;
  const cursor = byId("cursor");
  cursor?.setAttribute("transform", `translate(${JSON.parse(cursor.dataset.x)[position]})`);
}

byId("viewer").addEventListener("input", show);
show();
