// Which words of a passage differ between its two sides.
const UNSPACED = "\\p{sc=Han}\\p{sc=Hiragana}\\p{sc=Katakana}\\p{sc=Thai}";
const WORD = new RegExp(`[${UNSPACED}]|(?:(?![${UNSPACED}])[\\p{L}\\p{N}\\p{M}\\u00ad\\u200b-\\u200d])+`, "gu");
const MOST_CELLS = 4e6;
// So many equal words in a row are the same text, even if they were moved.
const MOVED_WORDS = 5;
const SUMMARY_RATIO = 2.5;

// With their starts and ends in code points.
function wordsOf(text) {
  let [units, points] = [0, 0];
  return Array.from(text.matchAll(WORD), ({ 0: word, index: at }) => {
    const start = points + Array.from(text.slice(units, at)).length;
    [units, points] = [at + word.length, start + Array.from(word).length];
    return { start, end: points, key: word.normalize("NFKC").toLowerCase().replace(/\p{Cf}/gu, ""), same: false };
  });
}

function markLongestCommon(ours, theirs) {
  const width = theirs.length + 1;
  const lengths = new Uint16Array((ours.length + 1) * width);
  for (let i = ours.length - 1; i >= 0; i--) {
    for (let j = theirs.length - 1; j >= 0; j--) {
      const at = i * width + j;
      lengths[at] = ours[i].key === theirs[j].key ? lengths[at + width + 1] + 1 : Math.max(lengths[at + width], lengths[at + 1]);
    }
  }
  for (let [i, j] = [0, 0]; i < ours.length && j < theirs.length; ) {
    if (ours[i].key === theirs[j].key) ours[i++].same = theirs[j++].same = true;
    else if (lengths[(i + 1) * width + j] >= lengths[i * width + j + 1]) i++;
    else j++;
  }
}

// Pairs off runs of words that are not paired yet, each as far as it goes.
function markRuns(ours, theirs) {
  const keyAt = (words, place) => {
    const run = words.slice(place, place + MOVED_WORDS);
    return run.length === MOVED_WORDS && !run.some((word) => word.same) && run.map((word) => word.key).join(" ");
  };
  const places = new Map(theirs.map((_, place) => [keyAt(theirs, place), place]).reverse());
  places.delete(false);
  for (let i = 0; i < ours.length; i++) {
    for (let j = places.get(keyAt(ours, i)); theirs[j] && !theirs[j].same && ours[i]?.key === theirs[j].key && !ours[i].same; ) {
      ours[i++].same = theirs[j++].same = true;
    }
  }
}

// Takes a passage's two texts. Gives, by side, the spans that differ, and what the passage is in words.
function compare(texts, kind) {
  const sides = texts.map(wordsOf);
  const sizes = sides.map((words) => words.length);
  const unlike = { translated: "translated", missing: "the source has moved or changed" }[kind];
  if (unlike) return { changed: [[], []], differing: [0, 0], sizes, likeness: unlike };
  let shared = 0;
  for (; shared < Math.min(...sizes) && sides[0][shared].key === sides[1][shared].key; shared++) {
    sides[0][shared].same = sides[1][shared].same = true;
  }
  if ((sizes[0] - shared) * (sizes[1] - shared) <= MOST_CELLS) markLongestCommon(...sides.map((words) => words.slice(shared)));
  const inOrder = sides.every((words) => words.every((word) => word.same));
  markRuns(...sides);
  const changed = sides.map((words) =>
    words.reduce((spans, word, place) => {
      if (!word.same && words[place - 1]?.same === false) spans.at(-1)[1] = word.end;
      else if (!word.same) spans.push([word.start, word.end]);
      return spans;
    }, []),
  );
  const differing = sides.map((words) => words.filter((word) => !word.same).length);
  const same = 1 - (differing[0] + differing[1]) / (sizes[0] + sizes[1]);
  const manner = Math.max(...sizes) >= SUMMARY_RATIO * Math.min(...sizes) ? "summed up" : same >= 0.8 ? "copied with changes" : "reworded";
  return { changed, differing, sizes, likeness: inOrder ? "word for word" : same === 1 ? "copied in another order" : `${manner}, ${percent(same)} of the words alike` };
}

const shifted = (spans, by, name) => spans.map(([start, end]) => [start + by, end + by, name]);
