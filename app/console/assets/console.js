// The console works without this script. It keeps a form's choices in step with its answers,
// brings those answers back after a detour, shows how far an upload is, and follows running work.

import { answersIn, forgetDraft, forgetDrafts, saveDraft, savedDraft } from "./drafts.js";

const FIRST_POLL_MS = 200;
const SLOWEST_POLL_MS = 2000;
const NO_ANSWER = "The server did not answer. Nothing you entered is lost: try again.";

const parsed = (html) => new DOMParser().parseFromString(html, "text/html");

// Makes `old` look like `fresh`. What has not changed stays, with its focus and its chosen file.
function update(old, fresh) {
  if (!("parts" in old.dataset)) {
    const same = old.dataset.shape ? old.dataset.shape === fresh.dataset.shape : old.isEqualNode(fresh);
    if (!same) old.replaceWith(fresh);
    return;
  }
  const parts = [...fresh.children];
  const wanted = new Set(parts.map((part) => part.id));
  for (const part of [...old.children]) if (!wanted.has(part.id)) part.remove();
  parts.forEach((part, place) => {
    const present = old.children[place];
    if (present?.id === part.id) update(present, part);
    else old.insertBefore(part, present ?? null);
  });
  while (old.children.length > parts.length) old.lastElementChild.remove();
}

function updateKeepingFocus(old, fresh) {
  const { name, value, type } = document.activeElement;
  update(old, fresh);
  if (!name || document.activeElement !== document.body) return;
  const isOption = type === "radio" || type === "checkbox";
  [...document.getElementsByName(name)].find((each) => !isOption || each.value === value)?.focus();
}

function say(form, words) {
  const status = form.querySelector("#form-status");
  if (status) status.textContent = words;
}

const isBusy = (form) => form.getAttribute("aria-busy") === "true";

// An answer can change which fields follow, and only the server knows how.
let refreshing = null;

function whileRefreshing(form, work) {
  document.body.toggleAttribute("data-refreshing", true);
  refreshing = work
    .catch(() => say(form, NO_ANSWER))
    .finally(() => {
      refreshing = null;
      document.body.toggleAttribute("data-refreshing", false);
    });
}

// The form as the server draws it for these answers. If it will not, sending the form shows why.
async function redrawn(form, address, body) {
  const answer = await fetch(address, { method: "POST", body, redirect: "manual" });
  const fresh = answer.ok && parsed(await answer.text()).getElementById(form.id);
  // Errors stay until the form is sent again, so that the page does not jump under the hand.
  const errors = form.querySelector("#form-errors");
  if (fresh && errors) fresh.querySelector("#form-state").after(errors.cloneNode(true));
  return fresh;
}

async function refresh(form) {
  while (true) {
    const sent = answersIn(form).toString();
    const fresh = await redrawn(form, form.action, new URLSearchParams(`${sent}&refresh=yes`));
    if (!fresh) return;
    if (answersIn(form).toString() === sent) {
      updateKeepingFocus(form, fresh);
      // An answer may have added a field for a file, or taken one away.
      [form.enctype, form.dataset.sends] = [fresh.enctype, fresh.dataset.sends];
      return saveDraft(form);
    }
  }
}

// Until its answers are back the form is hidden, so that nobody types into it or sends it.
async function restore(form, answers, uploaded) {
  const address = new URL(form.action);
  if (uploaded) address.searchParams.set("uploaded", uploaded);
  answers.set("refresh", "restore");
  form.style.visibility = "hidden";
  const fresh = await redrawn(form, address, answers).finally(() => (form.style.visibility = ""));
  if (!fresh) return say(form, "What you had entered could not be brought back.");
  const notices = document.getElementById("form-notices");
  const brought = fresh.ownerDocument.getElementById(notices.id);
  if (uploaded) notices.replaceWith(brought);
  else notices.append(brought.querySelector("#form-restored"));
  fresh.autocomplete = "off";
  form.replaceWith(fresh);
  saveDraft(fresh);
}

function takeUp(form) {
  // A browser restores fields by their position, which is wrong once the script has added some.
  form.autocomplete = "off";
  if (document.getElementById("secret")) {
    for (const field of form.querySelectorAll("[type=text], textarea")) field.value = "";
    return forgetDraft(form);
  }
  const uploaded = new URLSearchParams(location.search).get("uploaded");
  const answers = savedDraft(form);
  if (answers) whileRefreshing(form, restore(form, answers, uploaded));
  else if (uploaded || "answered" in form.dataset) saveDraft(form);
}

document.addEventListener("input", ({ target }) => target.form && saveDraft(target.form));

document.addEventListener("change", ({ target }) => {
  if (!target.form?.dataset.sends || refreshing) return;
  if (!target.matches("select, [type=radio], [type=date]")) return;
  whileRefreshing(target.form, refresh(target.form));
});

function saveDownload(request, disposition) {
  const [, encoded] = disposition.match(/filename\*=utf-8''([^;]+)/i) ?? [];
  const link = document.createElement("a");
  link.download = encoded ? decodeURIComponent(encoded) : disposition.match(/filename="(.*?)"/)[1];
  link.href = URL.createObjectURL(request.response);
  link.click();
  URL.revokeObjectURL(link.href);
  return link.download;
}

function clearRefusal(form) {
  form.querySelector("#form-errors")?.remove();
  for (const state of form.querySelectorAll("[name=question], [name=asked]")) state.remove();
  whileRefreshing(form, refresh(form));
}

// A page cannot choose a file again, so a question about it must come without leaving the page.
function upload(form) {
  const request = new XMLHttpRequest();
  const [bar, cancel] = [form.querySelector("progress"), form.querySelector("[data-abort]")];
  bar.hidden = cancel.hidden = false;
  say(form, "");
  cancel.onclick = () => request.abort();
  request.upload.onprogress = ({ loaded, total }) => (bar.value = loaded / total);
  request.upload.onload = () => {
    bar.removeAttribute("value");
    cancel.hidden = true;
    say(form, "Reading…");
  };
  request.onabort = () => say(form, "The upload was cancelled.");
  request.onerror = () => say(form, `${NO_ANSWER} A file may also be too large.`);
  request.onloadend = () => {
    bar.hidden = cancel.hidden = true;
    form.removeAttribute("aria-busy");
  };
  request.onload = async () => {
    const disposition = request.getResponseHeader("Content-Disposition");
    if (disposition) {
      clearRefusal(form);
      return say(form, `Downloaded as ${saveDownload(request, disposition)}.`);
    }
    if (request.status === 200) return location.assign(request.responseURL);
    const page = parsed(await request.response.text());
    const fresh = page.getElementById(form.id);
    say(form, fresh ? "" : (page.querySelector("[role=alert]")?.textContent ?? NO_ANSWER));
    if (!fresh) return;
    update(form, fresh);
    form.querySelector("[role=alert]")?.focus();
  };
  request.open("POST", form.action);
  request.responseType = "blob";
  request.send(new FormData(form));
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (isBusy(form)) return event.preventDefault();
  if (refreshing) {
    event.preventDefault();
    return refreshing.then(() => form.requestSubmit());
  }
  if (form.matches("[action$='/sign-out']")) forgetDrafts();
  saveDraft(form, { sent: form.dataset.sends === "answers" });
  form.setAttribute("aria-busy", "true");
  if (form.dataset.sends === "files") {
    event.preventDefault();
    upload(form);
  }
});

// Back can bring a page out of memory as it was left: with a secret, or a refusal that is over.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

async function copy(button) {
  const field = document.getElementById(button.dataset.copy);
  field.select();
  // Over plain HTTP a page has no clipboard, and the older command is the only way.
  const copied = await (navigator.clipboard?.writeText(field.value).then(() => true, () => false) ??
    document.execCommand("copy"));
  button.nextElementSibling.textContent = copied ? "Copied." : "It is selected: copy it by hand.";
}

document.addEventListener("click", ({ target }) => {
  if (target.dataset.copy) copy(target);
  if (!target.dataset.tick) return;
  for (const box of target.closest("fieldset").querySelectorAll("[type=checkbox]")) {
    box.checked = target.dataset.tick === "all";
  }
  saveDraft(target.form);
});

async function follow(pause) {
  if (!document.querySelector("[data-running]")) return;
  await new Promise((done) => setTimeout(done, pause));
  const answer = await fetch(location.href, { redirect: "manual" }).catch(() => null);
  // A form is on its way, perhaps to delete this page's subject, and a reload would cut it off.
  if (document.querySelector("form[aria-busy=true]")) return follow(pause);
  // The work has ended, or the session has. Asking again in person leads to the right page.
  if (answer?.type === "opaqueredirect" || answer?.status === 404) return location.reload();
  if (answer?.ok) {
    const page = parsed(await answer.text());
    for (const region of document.querySelectorAll("[data-live]")) {
      const fresh = page.getElementById(region.id);
      region.toggleAttribute("data-running", Boolean(fresh?.hasAttribute("data-running")));
      if (fresh) update(region, fresh);
    }
  }
  follow(Math.min(1.3 * pause, SLOWEST_POLL_MS));
}

follow(FIRST_POLL_MS);
for (const form of document.querySelectorAll("form[data-draft]")) takeUp(form);
