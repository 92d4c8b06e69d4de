// A page with one document or one pair has no list to go back to.
for (const node of document.querySelectorAll("nav, .list-keys")) node.hidden = true;
document.querySelector("main").hidden = false;
whenLoaded(() => (documents.length ? showDocument(documents[0]) : showPair(pairs[0])));
