// Moves each chore's bar, and reloads the page once one is over.

const POLL_MS = 600;

async function isOver(chore) {
  const [doing, share, bar] = chore.querySelector(".meter").children;
  const answer = await fetch(chore.dataset.chore).catch(() => null);
  if (!answer || answer.status >= 500) {
    doing.textContent = "Waiting for the console";
    return false;
  }
  if (!answer.ok || answer.redirected) return true; // It was deleted, or the viewer is signed out.
  const now = await answer.json();
  doing.textContent = now.doing;
  share.textContent = bar.firstElementChild.style.width = `${Math.round(100 * now.progress)}%`;
  return now.is_over;
}

async function poll() {
  const chores = document.hidden ? [] : [...document.querySelectorAll("[data-chore]")];
  const ends = await Promise.all(chores.map((chore) => isOver(chore).catch(() => false)));
  if (ends.includes(true)) location.reload();
  else setTimeout(poll, POLL_MS);
}

poll();
