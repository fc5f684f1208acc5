// The reader's own files, chosen with the button or dropped on the page. They are read here, and sent nowhere.
import { part, sayNotOpened } from "./elements.js";

const MAX_MB = 5; // the package's limit on a template

const inBase64 = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. If it is a folder, open the files in it.`));
    reader.readAsDataURL(file);
  });

/** Call `open` with each set of files that the reader gives, as pairs of a name and bytes in Base64. */
export function onFiles(open) {
  async function read(files) {
    try {
      const bytes = files.reduce((sum, file) => sum + file.size, 0);
      if (bytes > MAX_MB * 2 ** 20) throw new Error(`The lab takes up to ${MAX_MB} MB. Use lambdalab check for more.`);
      if (files.length) open(await Promise.all(files.map(async (file) => [file.name, await inBase64(file)])));
    } catch (error) {
      sayNotOpened(error);
    }
  }

  part("open").onclick = () => part("files").click();
  part("files").onchange = () => {
    read([...part("files").files]);
    part("files").value = ""; // so that the same file can be chosen again
  };
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  addEventListener("dragover", (event) => hasFiles(event) && event.preventDefault());
  addEventListener("drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    read([...event.dataTransfer.files]);
  });
}
