"use strict";

const MAX_BYTES = 50e6;
const QUESTIONS = { presence: "Is the mark there?", content: "Is it the picture that was sealed?", region: "Was part of it changed?" };
const ANSWERS = { pass: "Yes", fail: "No", undecided: "Could not tell", unsupported: "Not tested" };
const REGION_ANSWERS = { ...ANSWERS, pass: "No change was found", fail: "Yes" };
const part = (id) => document.getElementById(id);

let latest = null; // the last file asked about: answers about earlier ones are dropped

async function check(file) {
  const asked = (latest = { file });
  part("result").hidden = true;
  if (file.size > MAX_BYTES) return tell("", "The file is over 50 MB. Send a smaller copy.");
  tell(`Checking ${file.name}…`, "");
  const body = new FormData();
  body.append("image", file, "upload");
  const token = encodeURIComponent(part("token").value.trim());
  let response, answer;
  try {
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    response = await fetch("v1/verify?preview=true", { method: "POST", body, headers });
    answer = await response.json();
  } catch {
    if (asked === latest) tell("", "No verdict: the file could not be sent, or the service did not answer.");
    return;
  }
  if (asked !== latest) return;
  part("sign-in").hidden = response.status !== 401;
  tell("", response.ok ? "" : `No verdict: ${answer.error}.`);
  if (response.ok) show(file.name, answer);
  else if (response.status === 401) part("token").select();
}

function tell(status, problem) {
  part("status").textContent = status;
  part("problem").textContent = problem;
}

function show(name, answer) {
  part("result").className = answer.verdict;
  part("verdict").textContent = answer.verdict;
  part("name").textContent = name;
  const undone = answer.geometry ? [`It was ${answer.geometry}.`] : [];
  part("sentence").textContent = [answer.sentence, ...undone, ...(answer.notes ?? [])].join(" ");
  part("unproven").textContent = answer.unproven;
  part("preview").src = answer.preview;
  part("map").hidden = !answer.region;
  if (answer.region) part("region").src = answer.region;
  part("withheld").hidden = answer.verdict !== "tampered" || Boolean(answer.region);

  const questions = answer.verdict === "unmarked" ? ["presence"] : Object.keys(QUESTIONS);
  const rows = questions.map((finding) => [QUESTIONS[finding], (finding === "region" ? REGION_ANSWERS : ANSWERS)[answer.findings[finding]]]);
  if (answer.coverage < 1) rows.push(["How much was examined?", `${Math.round(100 * answer.coverage)}% of the image`]);
  for (const attached of Object.values(answer.attachments)) rows.push(["In the file", attached.sentence]);
  part("findings").replaceChildren(
    ...rows.flatMap((row) => ["dt", "dd"].map((tag, i) => Object.assign(document.createElement(tag), { textContent: row[i] }))),
  );

  const receipt = part("receipt");
  URL.revokeObjectURL(receipt.href);
  receipt.hidden = !answer.receipt;
  if (answer.receipt) {
    receipt.href = URL.createObjectURL(new Blob([answer.receipt], { type: "application/octet-stream" }));
    receipt.download = `${name.replace(/\.[^.]*$/, "")}.tlog-proof`;
  }
  part("result").hidden = false;
  part("heading").focus();
}

function take(files) {
  if (files.length === 1) return check(files[0]);
  latest = null;
  part("result").hidden = true;
  tell("", files.length ? "Check one image at a time." : "That is no image file. Save the image, then choose it.");
}

part("choose").addEventListener("click", () => part("file").click());
part("file").addEventListener("change", ({ target }) => {
  if (target.files.length) take([...target.files]);
  target.value = ""; // so that the same file can be chosen again
});
part("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  if (latest) check(latest.file);
});
document.addEventListener("paste", (event) => {
  if (event.target !== part("token")) take(event.clipboardData.files);
});
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    event.preventDefault();
    part("drop").classList.toggle("over", kind === "dragover");
    if (kind === "drop") take(event.dataTransfer.files);
  });
}
