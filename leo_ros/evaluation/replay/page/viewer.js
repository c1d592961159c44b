// The map in 3D. Points go through a depth buffer on a plain canvas, so no WebGL is needed.
"use strict";
const $ = (id) => document.getElementById(id);
const { view, tasks } = JSON.parse($("data").textContent);
const canvas = $("view");
const pen = canvas.getContext("2d");
const [AHEAD, LEFT, UP] = view.axes;
const EXPECTED = "rgb(60,230,130)";
const GOT = "rgb(255,170,40)";

const bytes = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
const floats = (text) => new Float32Array(bytes(text).buffer);
const mix = (a, s, b, t) => a.map((value, i) => s * value + t * b[i]);
const unpack = (thing) => Object.assign(thing, { cloud: floats(thing.cloud), colors: bytes(thing.colors) });

unpack(view);
const trail = floats(view.trail);
for (const thing of view.maps.flatMap((map) => map.objects)) {
  unpack(thing).edges = floats(thing.edges);
}
const state = { yaw: 0, pitch: 0.7, distance: 1, target: [0, 0, 0], objects: [], lines: [], chosen: [] };
let depths, camera, waiting = false;

function aim() {
  const level = mix(AHEAD, Math.cos(state.yaw), LEFT, Math.sin(state.yaw));
  const forward = mix(level, Math.cos(state.pitch), UP, -Math.sin(state.pitch));
  return {
    forward,
    right: mix(AHEAD, Math.sin(state.yaw), LEFT, -Math.cos(state.yaw)),
    down: mix(level, -Math.sin(state.pitch), UP, -Math.cos(state.pitch)),
    eye: mix(state.target, 1, forward, -state.distance),
    focal: 1.3 * Math.min(canvas.width, canvas.height),
  };
}

// Column, row and depth of the point that starts at index i. The result is reused.
const pixel = [0, 0, 0];
function project(points, i) {
  const { eye, right, down, forward, focal } = camera;
  const x = points[i] - eye[0], y = points[i + 1] - eye[1], z = points[i + 2] - eye[2];
  pixel[2] = x * forward[0] + y * forward[1] + z * forward[2];
  pixel[0] = canvas.width / 2 + (focal * (x * right[0] + y * right[1] + z * right[2])) / pixel[2];
  pixel[1] = canvas.height / 2 + (focal * (x * down[0] + y * down[1] + z * down[2])) / pixel[2];
  return pixel;
}

function splat(image, { cloud, colors }, spacing, brightness) {
  const { width, height, data } = image;
  for (let i = 0; i < cloud.length; i += 3) {
    const [u, v, z] = project(cloud, i);
    if (z < 0.01) continue;
    const size = Math.min(Math.max(Math.round((spacing * camera.focal) / z), 2), 7);
    const left = Math.round(u - size / 2), top = Math.round(v - size / 2);
    for (let y = Math.max(top, 0); y < Math.min(top + size, height); y++) {
      for (let x = Math.max(left, 0); x < Math.min(left + size, width); x++) {
        const at = y * width + x;
        if (z >= depths[at]) continue;
        depths[at] = z;
        for (let c = 0; c < 3; c++) data[4 * at + c] = 16 + brightness * colors[i + c];
        data[4 * at + 3] = 255;
      }
    }
  }
}

// `step` is 6 for separate lines, and 3 for a path.
function stroke(points, color, width, step = 6) {
  pen.beginPath();
  for (let i = 0; i + 3 < points.length; i += step) {
    const [u, v, z] = project(points, i);
    if (z < 0.01 || project(points, i + 3)[2] < 0.01) continue;
    pen.moveTo(u, v);
    pen.lineTo(pixel[0], pixel[1]);
  }
  Object.assign(pen, { strokeStyle: color, lineWidth: width }).stroke();
}

function nameTags() {
  const taken = [];
  const chosenFirst = (a, b) => state.chosen.includes(b.id) - state.chosen.includes(a.id);
  for (const thing of [...state.objects].sort(chosenFirst)) {
    const [u, v, z] = project(mix(thing.center, 1, UP, thing.size[2] / 2), 0);
    const text = `${thing.id} ${thing.title}`;
    const width = pen.measureText(text).width + 8;
    const hidden = taken.some(([x, y, w]) => Math.abs(x - u) < (w + width) / 2 && Math.abs(y - v) < 17);
    if (z < 0.01 || hidden) continue;
    taken.push([u, v, width]);
    Object.assign(pen, { fillStyle: "#14171cc0" }).fillRect(u - width / 2, v - 30, width, 17);
    Object.assign(pen, { fillStyle: `rgb(${thing.ink})` }).fillRect(u - width / 2, v - 30, 2, 17);
    Object.assign(pen, { fillStyle: "#fff" }).fillText(text, u + 1, v - 17);
  }
}

function legend() {
  ["#ff6b6b", "#5fd38d", "#6ea8ff"].forEach((color, axis) => {
    const [x, y] = [camera.right[axis], camera.down[axis]];
    const [u, v] = [48, canvas.height - 48];
    Object.assign(pen, { strokeStyle: color, fillStyle: color, lineWidth: 2 });
    pen.stroke(new Path2D(`M${u} ${v}l${28 * x} ${28 * y}`));
    pen.fillText("xyz"[axis], u + 38 * x, v + 38 * y + 4);
  });
  // A ruler, true at the distance of the point that the view turns round.
  const perMetre = camera.focal / state.distance;
  const metres = 10 ** Math.floor(Math.log10(200 / perMetre));
  Object.assign(pen, { strokeStyle: "#c8ced8", fillStyle: "#c8ced8", lineWidth: 1 });
  pen.stroke(new Path2D(`M110 ${canvas.height - 20}v5h${metres * perMetre}v-5`));
  pen.fillText(`${Number(metres.toPrecision(1))} m`, 110 + (metres * perMetre) / 2, canvas.height - 24);
}

function draw() {
  waiting = false;
  Object.assign(canvas, { width: canvas.clientWidth || 1, height: canvas.clientHeight || 1 });
  Object.assign(pen, { font: "12px system-ui, sans-serif", textAlign: "center" });
  camera = aim();
  const image = pen.createImageData(canvas.width, canvas.height);
  depths = new Float32Array(canvas.width * canvas.height).fill(Infinity);
  if ($("background").checked) splat(image, view, 1.5 * view.voxel, 0.55);
  for (const thing of state.objects) {
    splat(image, thing, (2.4 * Math.max(...thing.size)) / Math.sqrt(thing.cloud.length), 1);
  }
  pen.putImageData(image, 0, 0);
  stroke(trail, "#6ea8ff", 2, 3);
  for (const thing of state.objects) {
    stroke(thing.edges, `rgba(${thing.ink},0.8)`, state.chosen.includes(thing.id) ? 2 : 0.8);
  }
  for (const [points, color] of state.lines) stroke(points, color, 2);
  if ($("names").checked) nameTags();
  legend();
}

function redraw() {
  if (!waiting) requestAnimationFrame(draw);
  waiting = true;
}

// `trim` is the share of outliers that may fall outside the picture.
function fit(clouds, trim = 0, margin = 1) {
  const points = clouds.flatMap((cloud) => Array.from(cloud));
  if (!points.length) return redraw();
  const spans = [0, 1, 2].map((axis) => {
    const values = Float32Array.from(points.filter((_, i) => i % 3 === axis)).sort();
    const cut = Math.floor(trim * values.length);
    return [values[cut], values[values.length - 1 - cut]];
  });
  state.target = spans.map(([low, high]) => (low + high) / 2);
  state.distance = margin * Math.max(Math.hypot(...spans.map(([low, high]) => high - low)), 0.25) * 1.15;
  redraw();
}

function fitAll() {
  if (state.objects.length) fit(state.objects.map((thing) => thing.edges));
  else fit([view.cloud], 0.02);
}

function choose(ids) {
  state.chosen = ids;
  [...$("objects").rows].forEach((row, i) => row.classList.toggle("chosen", ids.includes(state.objects[i].id)));
  redraw();
}

// A task's index, or -1 for the end of the recording.
function show(index) {
  const task = view.tasks[index];
  $("moment").value = index;
  state.objects = view.maps.at(task ? task.map : -1).objects;
  state.lines = task ? [[floats(task.got), GOT], [floats(task.expected), EXPECTED]] : [];
  $("objects").replaceChildren();
  for (const thing of state.objects) {
    const row = $("objects").insertRow();
    const center = thing.center.map((value) => value.toFixed(2)).join(", ");
    const size = thing.size.map((value) => (100 * value).toFixed(0)).join(" × ");
    row.insertCell().textContent = `${thing.id} ${thing.title}`;
    for (const textContent of [center, size]) Object.assign(row.insertCell(), { textContent, className: "number" });
    row.style.setProperty("--ink", `rgb(${thing.ink})`);
    row.onclick = () => (choose([thing.id]), fit([thing.edges], 0, 3));
  }
  choose(task ? tasks[index].object_ids : []);
  if (state.lines.some(([points]) => points.length)) fit(state.lines.map(([points]) => points), 0, 1.6);
  else fitAll();
}

function probe(column, row) {
  let z = Infinity;
  for (let y = row - 3; y <= row + 3; y++) {
    for (let x = column - 3; x <= column + 3; x++) z = Math.min(z, depths[y * canvas.width + x] ?? Infinity);
  }
  const { eye, right, down, forward, focal } = camera;
  const across = mix(right, (column - canvas.width / 2) / focal, down, (row - canvas.height / 2) / focal);
  const point = mix(eye, 1, mix(forward, 1, across, 1), z);
  $("readout").value = z < Infinity ? `center: [${point.map((value) => value.toFixed(3)).join(", ")}]` : "";
}

function turn(right, down, zoom = 1) {
  state.yaw -= right;
  state.pitch = Math.min(Math.max(state.pitch + down, -Math.PI / 2), Math.PI / 2);
  state.distance *= zoom;
  redraw();
}

let last = null, dragged = 0;
canvas.oncontextmenu = () => false;
canvas.onpointerdown = (event) => {
  [last, dragged] = [event, 0];
  if (event.isTrusted) canvas.setPointerCapture(event.pointerId);
};
canvas.onpointermove = (event) => {
  if (!last) return;
  const [x, y] = [event.clientX - last.clientX, event.clientY - last.clientY];
  [last, dragged] = [event, dragged + Math.hypot(x, y)];
  if (event.buttons === 1 && !event.shiftKey) return turn(x / 150, y / 150);
  state.target = mix(state.target, 1, mix(camera.right, x, camera.down, y), -state.distance / camera.focal);
  redraw();
};
canvas.onpointerup = (event) => {
  last = null;
  if (dragged < 4) probe(Math.round(event.offsetX), Math.round(event.offsetY));
};
canvas.onwheel = (event) => {
  // Until the view has been clicked, the wheel scrolls the page past it.
  if (document.activeElement !== canvas) return;
  event.preventDefault();
  turn(0, 0, event.deltaY > 0 ? 1.12 : 1 / 1.12);
};
canvas.onkeydown = (event) => {
  const moves = {
    ArrowLeft: [-0.1, 0], ArrowRight: [0.1, 0], ArrowUp: [0, -0.1], ArrowDown: [0, 0.1],
    "+": [0, 0, 0.85], "-": [0, 0, 1.18],
  };
  if (moves[event.key]) (event.preventDefault(), turn(...moves[event.key]));
};

$("moment").add(new Option("At the end of the recording", -1));
view.tasks.forEach((task, index) => task && $("moment").add(new Option(tasks[index].name, index)));
$("moment").onchange = () => show(Number($("moment").value));
$("fit").onclick = fitAll;
$("top").onclick = () => turn(state.yaw, Math.PI);
$("background").onchange = $("names").onchange = window.onresize = redraw;
for (const button of document.querySelectorAll("[data-task]")) {
  button.onclick = () => (show(Number(button.dataset.task)), $("map").scrollIntoView());
}
for (const figure of document.querySelectorAll(".task figure")) {
  figure.onclick = () => figure.classList.toggle("large");
}
window.onhashchange = () => $(location.hash.slice(1))?.setAttribute("open", "");
show(-1);
draw();
