// The transport plan of the pair that is open. A point is two sentences that the plan pairs.
const CELLS_WITHOUT_HEAT = 56;

// How far down and across the map it lies, from 0 to 1.
function placeOf(point) {
  const { heat, sides } = shown.details;
  const extent = heat?.extent ?? sides.map((side) => side.sentenceCount);
  const [down, across] = point.sentences.map((number, side) => (number + 0.5) / extent[side]);
  return { down, across };
}

function pointInWords({ sentences, similarity }) {
  const [first, second] = sentences.map((number, side) => `${number} of ${shortName(side)}`);
  return `Sentence ${first} and sentence ${second}: similarity ${similarity.toFixed(2)}`;
}

function choosePoint(point) {
  const { down, across } = placeOf(point);
  outline(bySide([point.spans]));
  announce(null, pointInWords(point));
  byId("cursor").hidden = false;
  byId("cursor").style.top = `${100 * down}%`;
  byId("cursor").style.left = `${100 * across}%`;
  byId("sides").scrollIntoView({ block: "nearest" });
}

// Without a heat map, the points are all that is known of the plan.
function paintPlan(canvas, heat, points) {
  const [height, width] = heat?.shape ?? [CELLS_WITHOUT_HEAT, CELLS_WITHOUT_HEAT];
  canvas.height = height;
  canvas.width = width;
  const context = canvas.getContext("2d");
  context.fillStyle = "#3b78d0";
  if (heat) {
    Array.from(atob(heat.levels)).forEach((level, cell) => {
      context.globalAlpha = level.charCodeAt(0) / 255;
      context.fillRect(cell % width, Math.floor(cell / width), 1, 1);
    });
    return;
  }
  for (const { down, across } of points.map(placeOf)) {
    context.fillRect(Math.floor(across * width), Math.floor(down * height), 1, 1);
  }
}

function drawPlan() {
  const { heat, points, facts } = shown.details;
  paintPlan(byId("map").querySelector("canvas"), heat, points);
  const note = heat?.note ?? "The dots are the pairs of kept sentences. opt-prep explain shows the whole plan.";
  const caption = `The first document runs down and the second across. ${note} A click goes to the nearest pair.`;
  byId("map").nextElementSibling.textContent = caption;
  byId("facts").replaceChildren(...visible(facts));
  const aligned = points.filter((point) => point.isAligned).sort((a, b) => b.similarity - a.similarity);
  const buttons = aligned.map((point) => button(() => choosePoint(point), {}, ...visible(pointInWords(point))));
  const items = buttons.length ? buttons : ["No kept sentences share a word."];
  byId("alignments").replaceChildren(...items.map((item) => element("li", {}, item)));
}

byId("map").addEventListener("click", (event) => {
  const frame = byId("map").getBoundingClientRect();
  const clickDown = (event.clientY - frame.top) / frame.height;
  const clickAcross = (event.clientX - frame.left) / frame.width;
  // A strong pair draws clicks from further away than a faint one beside it.
  function distance(point) {
    const { down, across } = placeOf(point);
    return (Math.hypot(down - clickDown, across - clickAcross) + 0.01) / point.similarity;
  }
  const { points } = shown.details;
  if (points.length) choosePoint(points.reduce((best, point) => (distance(point) < distance(best) ? point : best)));
});
