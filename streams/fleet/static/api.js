// Requests to the fleet app.

const PATIENCE_MS = 8000;

/** A request that failed, with a message fit to show. `status` is 0 if no answer came. */
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const get = (path, query = {}) => request(`${path}?${new URLSearchParams(query)}`);

export const post = (path, body) => request(path, JSON.stringify(body));

/** The token travels in a header, which no other site can send. */
async function request(path, body) {
  const token = sessionStorage.getItem("token");
  let response, answer;
  try {
    response = await fetch(`api/${path}`, {
      method: body ? "POST" : "GET",
      body,
      headers: {
        ...(body && { "Content-Type": "application/json" }),
        ...(token && { Authorization: `Bearer ${token}` }),
      },
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    answer = await response.json();
  } catch {
    throw new Refusal(0, "The fleet app is not answering.");
  }
  if (!response.ok) throw new Refusal(response.status, answer.error);
  return answer;
}

/** For `catch`: hands a refusal to `handle`, and lets any other error through. */
export const onRefusal = (handle) => (error) => {
  if (error instanceof Refusal) return handle(error);
  throw error;
};
