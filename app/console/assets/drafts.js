// What has been typed into a form, by name and value. It is kept in this tab alone, under a random
// name that the page's address holds. So Back, reload and a detour find it, and a new visit does not.

const PREFIX = "leadlift-draft ";
const KEPT_FOR_MS = 12 * 60 * 60 * 1000;
// The page's own token and refusal count, never those of an earlier page.
const OF_THE_PAGE = ["csrf", "question", "asked"];

const keyOf = (form) => `${PREFIX}${form.dataset.draft} ${new URL(form.action).pathname}`;

export const answersIn = (form) => new URLSearchParams(new FormData(form));

function keptAnswers(form) {
  const unkept = form.querySelectorAll("[data-private] [name], [type=file]");
  const names = new Set([...OF_THE_PAGE, ...[...unkept].map((field) => field.name)]);
  return new URLSearchParams([...answersIn(form)].filter(([name]) => !names.has(name)));
}

// A browser may have no storage, or no room in it. The form then works as it does with no script.
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

export function saveDraft(form, { sent = false } = {}) {
  if (!form.dataset.draft) return;
  const draft = { answers: keptAnswers(form).toString(), sent, savedAt: Date.now() };
  withStorage((storage) => storage.setItem(keyOf(form), JSON.stringify(draft)));
  const address = new URL(location);
  address.searchParams.delete("uploaded");
  address.searchParams.set("draft", form.dataset.draft);
  if (address.href !== location.href) history.replaceState(null, "", address);
}

// The answers to post for the form to be drawn again, or null if the page has them already.
export function savedDraft(form) {
  forgetDrafts(KEPT_FOR_MS);
  const draft = withStorage((storage) => JSON.parse(storage.getItem(keyOf(form))));
  if (!draft || (draft.sent && "answered" in form.dataset)) return null;
  if (draft.answers === keptAnswers(form).toString()) return null;
  const [answers, shown] = [new URLSearchParams(draft.answers), answersIn(form)];
  for (const name of OF_THE_PAGE) for (const value of shown.getAll(name)) answers.append(name, value);
  return answers;
}

export const forgetDraft = (form) => withStorage((storage) => storage.removeItem(keyOf(form)));

export function forgetDrafts(olderThanMs = -Infinity) {
  withStorage((storage) => {
    for (const key of Object.keys(storage).filter((each) => each.startsWith(PREFIX))) {
      if (Date.now() - JSON.parse(storage[key]).savedAt > olderThanMs) storage.removeItem(key);
    }
  });
}
