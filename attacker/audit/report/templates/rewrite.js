"use strict";
// The controls of a rewrite's diff, in the report and on the service's page.

// The exact rewrite is the diff without "del", and the exact original the diff without "ins".
function textWithout(diff, tag) {
  const pieces = Array.from(diff.childNodes).filter((node) => node.localName !== tag);
  return pieces.map((node) => (node.dataset?.exact ? JSON.parse(node.dataset.exact) : node.textContent)).join("");
}

// navigator.clipboard is missing over plain HTTP, and forbidden in a notebook's frame.
function copy(paragraph) {
  const write = (event) => {
    event.clipboardData.setData("text/plain", paragraph.textContent);
    event.preventDefault();
  };
  getSelection().selectAllChildren(paragraph);
  document.addEventListener("copy", write);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", write);
  return copied;
}

document.addEventListener("click", ({ target }) => {
  if (target.matches(".more")) {
    target.nextElementSibling.hidden = false;
    target.remove();
  } else if (target.matches(".plain summary")) {
    target.nextElementSibling.textContent = textWithout(target.closest(".rewrite").querySelector(".diff"), "del");
  } else if (target.matches(".copy")) {
    target.textContent = copy(target.previousElementSibling) ? "Copied" : "Selected: copy it with your keys";
  }
});
