// The model's parts, kept in the browser between visits. Unlike the Cache API, IndexedDB also works over plain HTTP.

const STORE = "parts";
/** Each site on a host has its own, so that it can delete the parts of a model that it no longer has. */
const DATABASE = `logit-playground:${new URL(".", location.href).pathname}`;

/**
 * @template T
 * @param {IDBTransactionMode} mode
 * @param {(store: IDBObjectStore) => IDBRequest<T>} ask
 * @returns {Promise<T>} Rejects if the browser allows no storage here, or has no room.
 */
function transact(mode, ask) {
  return new Promise((resolve, reject) => {
    const opening = indexedDB.open(DATABASE);
    opening.onupgradeneeded = () => opening.result.createObjectStore(STORE);
    opening.onerror = () => reject(opening.error);
    opening.onsuccess = () => {
      try {
        const transaction = opening.result.transaction(STORE, mode);
        const request = ask(transaction.objectStore(STORE));
        transaction.oncomplete = () => resolve(request.result);
        transaction.onabort = () => reject(transaction.error);
      } catch (error) {
        reject(error);
      }
      opening.result.close(); // It waits for the transaction.
    };
  });
}

export const storedNames = async () =>
  (await transact("readonly", (store) => store.getAllKeys()).catch(() => [])).map(String);

/** @param {string} name @returns {Promise<Blob | undefined>} */
export const readPart = (name) => transact("readonly", (store) => store.get(name)).catch(() => {});

/** @param {string} name @param {Blob} blob */
export const storePart = (name, blob) => transact("readwrite", (store) => store.put(blob, name));

/** @param {string} name */
export const deletePart = (name) => transact("readwrite", (store) => store.delete(name)).catch(() => {});
