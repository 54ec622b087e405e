// What this site holds, and where.

/** @type {SiteManifest} */
export const manifest = JSON.parse(document.getElementById("manifest")?.textContent ?? "");

/** The folder of this version's scripts and recordings. */
export const APP = new URL("../../", import.meta.url);
