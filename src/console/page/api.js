// Requests to the daemon.

/** The daemon answered, and said no. */
export class Refusal extends Error {}

async function request(path, options, timeoutMs, read) {
  const abort = new AbortController();
  const timer = setTimeout(() => abort.abort(), timeoutMs);
  try {
    const response = await fetch(path, { ...options, signal: abort.signal });
    // The page comes back as the form that asks for the password.
    if (response.status === 401 && path !== "/api/sign-in") location.reload();
    if (!response.ok) throw new Refusal(await response.text());
    return await read(response);
  } catch (error) {
    throw error instanceof Refusal ? error : new Error("The sorter did not answer.");
  } finally {
    clearTimeout(timer);
  }
}

const json = (response) => response.json();

export const get = (path, timeoutMs = 15_000, read = json) => request(path, {}, timeoutMs, read);

export function post(path, body = {}) {
  const headers = { "Content-Type": "application/json", "X-Culler": "1" };
  return request(path, { method: "POST", headers, body: JSON.stringify(body) }, 120_000, json);
}
