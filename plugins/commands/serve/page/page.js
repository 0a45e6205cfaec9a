"use strict";

const MAX_BYTES = 50e6;
const MAX_WAITS = 3;
const part = (id) => document.getElementById(id);

const waiting = []; // of { file, card }, sent one at a time
let busy = false;
let needsToken = false;
let total = 0;
let token = remembered((storage) => storage.getItem("token")) ?? "";

function remembered(use) {
  try {
    return use(localStorage);
  } catch {
    return null; // a browser may refuse all storage
  }
}

function take(files) {
  part("hint").textContent = files.length ? "" : "That was no file. Save the picture, then choose it.";
  const jobs = [...files].map((file) => ({ file, card: part("card").content.firstElementChild.cloneNode(true) }));
  for (const job of jobs) {
    write(job.card, { name: job.file.name });
    job.card.querySelector(".retry").addEventListener("click", () => queue([job]));
  }
  part("results").prepend(...jobs.map((job) => job.card));
  queue(jobs);
}

function queue(jobs) {
  for (const { card } of jobs) pending(card, "Waiting…", 0);
  waiting.push(...jobs);
  total += jobs.length;
  work();
}

async function work() {
  if (busy) return;
  busy = true;
  while (waiting.length && !needsToken) {
    part("status").textContent = `Checking ${total - waiting.length + 1} of ${total}…`;
    await check(waiting[0]);
    if (!needsToken) waiting.shift();
  }
  if (total) part("status").textContent = needsToken ? "" : `Finished ${total} file${total === 1 ? "" : "s"}.`;
  if (!needsToken) total = 0;
  busy = false;
}

async function check({ file, card }) {
  if (file.size > MAX_BYTES) return fail(card, "The file is over 50 MB. Send a smaller copy.");
  for (let waits = 0; ; waits++) {
    const { status, response, wait } = await send(file, card);
    if (status === 200 && response) return show(card, file.name, response);
    if (status === 401) return askForToken(card);
    if (!wait || waits === MAX_WAITS) {
      const reason = response?.error ?? "the file could not be sent, or the service did not answer";
      return fail(card, `${reason[0].toUpperCase()}${reason.slice(1)}.`, ![413, 422].includes(status));
    }
    pending(card, `The service asks us to wait ${wait} second${wait === 1 ? "" : "s"}…`);
    await new Promise((resolve) => setTimeout(resolve, 1000 * wait));
  }
}

function authorization() {
  return token ? { Authorization: `Bearer ${encodeURIComponent(token)}` } : {};
}

// Unlike fetch, this reports how much has been sent.
function send(file, card) {
  const request = new XMLHttpRequest();
  const body = new FormData();
  body.append("image", file, "upload");
  request.open("POST", "v1/verify?preview=true");
  request.responseType = "json";
  for (const header of Object.entries(authorization())) request.setRequestHeader(...header);
  request.upload.onprogress = (event) => pending(card, "Sending…", event.loaded / event.total);
  request.upload.onload = () => pending(card, "Looking for the watermark…");
  return new Promise((resolve) => {
    request.onloadend = () => resolve({ status: request.status, response: request.response, wait: Number(request.getResponseHeader("Retry-After")) });
    request.send(body);
  });
}

function write(card, texts) {
  for (const [name, text] of Object.entries(texts)) card.querySelector(name === "headline" ? "h2" : `.${name}`).textContent = text;
}

function pending(card, headline, share) {
  const bar = card.querySelector("progress");
  write(card, { headline, label: "", explanation: "" });
  card.className = "";
  card.querySelector(".retry").hidden = true;
  bar.hidden = false;
  if (share === undefined) bar.removeAttribute("value");
  else bar.value = share;
}

function fail(card, explanation, mayRetry = false) {
  card.className = "error";
  card.querySelector("progress").hidden = true;
  card.querySelector(".retry").hidden = !mayRetry;
  write(card, { headline: "This file could not be checked.", label: "No answer", explanation });
}

function show(card, name, answer) {
  const { headline, label, explanation, unproven, record } = answer;
  const metadata = Object.values(answer.attachments).map((attached) => attached.sentence);
  const details = [record?.owner && `Made for ${record.owner}.`, answer.geometry && `It was ${answer.geometry}.`, ...(answer.notes ?? [])];
  card.classList.add(answer.verdict);
  card.classList.toggle("generated", answer.basis !== "none");
  write(card, {
    headline, label, explanation, unproven,
    "rests-on": answer.rests_on,
    metadata: metadata.length ? `In the file's metadata: ${metadata.join(" ")}` : "",
    details: details.filter(Boolean).join(" "),
  });
  card.querySelector("progress").hidden = true;
  card.querySelector(".more").hidden = false;
  showPicture(card.querySelector("figure"), answer);

  const stem = name.replace(/\.[^.]*$/, "");
  if (answer.manifest_id) {
    card.querySelector(".credentials").hidden = false;
    offer(card.querySelector(".credentials a"), `v1/manifests/${encodeURIComponent(answer.manifest_id)}`, `${stem}.c2pa`);
  }
  if (answer.receipt) {
    card.querySelector(".receipt").hidden = false;
    Object.assign(card.querySelector(".save"), { href: fileUrl(answer.receipt), download: `${stem}.tlog-proof` });
    offer(card.querySelector(".key"), "v1/log/public-key", "log.pub");
  }
}

function showPicture(figure, answer) {
  figure.hidden = false;
  figure.querySelector("img").src = answer.region ?? answer.preview;
  if (answer.outline.length) figure.querySelector("figcaption").textContent = "The outline shows roughly what was changed.";
  for (const [left, top, right, bottom] of answer.region ? [] : answer.outline) {
    const box = figure.querySelector(".frame").appendChild(document.createElement("span"));
    box.style.inset = [top, 1 - right, 1 - bottom, left].map((share) => `${100 * share}%`).join(" ");
  }
}

function fileUrl(content) {
  return URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
}

// A plain link would not send the token.
function offer(link, href, download) {
  Object.assign(link, { href, download });
  link.addEventListener("click", async (event) => {
    if (!token) return;
    event.preventDefault();
    const response = await fetch(href, { headers: authorization() }).catch(() => null);
    if (!response?.ok) return link.after(" (not available now)");
    Object.assign(document.createElement("a"), { href: fileUrl(await response.blob()), download }).click();
  });
}

function askForToken(card) {
  needsToken = true;
  pending(card, "Waiting for an access token…", 0);
  part("token-problem").textContent = token ? "That token is not known here." : "This service needs an access token.";
  openTokenForm();
}

function openTokenForm() {
  part("sign-in").hidden = false;
  part("forget").hidden = !token;
  part("token").focus();
}

function setToken(value) {
  token = value;
  remembered((storage) => (token ? storage.setItem("token", token) : storage.removeItem("token")));
  part("change-token").textContent = token ? "Change or forget the access token" : "Use an access token";
  part("sign-in").hidden = true;
  part("token").value = part("token-problem").textContent = "";
  needsToken = false;
  work();
}

part("choose").addEventListener("click", () => part("file").click());
part("file").addEventListener("change", ({ target }) => {
  if (target.files.length) take(target.files);
  target.value = ""; // so that the same file can be chosen again
});
part("change-token").addEventListener("click", openTokenForm);
part("forget").addEventListener("click", () => setToken(""));
part("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(part("token").value.trim());
});
document.addEventListener("paste", (event) => {
  if (event.target !== part("token")) take(event.clipboardData.files);
});
document.addEventListener("dragstart", (event) => {
  if (event.target instanceof HTMLImageElement) event.preventDefault(); // or a preview would be checked
});
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    event.preventDefault();
    part("drop").classList.toggle("over", kind === "dragover");
    if (kind === "drop") take(event.dataTransfer.files);
  });
}

setToken(token);
fetch("v1/about")
  .then((response) => response.json())
  .then(({ provider }) => provider && (document.querySelector(".provider").textContent = provider));
