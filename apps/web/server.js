// Requests to the server that sent this page.

export class ServerError extends Error {
  /**
   * @param {string} message
   * @param {number} status
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {string} method
 * @param {string} path
 * @param {unknown} [body] A Blob goes as it is, and anything else as JSON.
 * @param {AbortSignal} [signal]
 */
async function send(method, path, body, signal) {
  let response;
  try {
    response = await fetch(location.origin + path, { method, body: body instanceof Blob ? body : JSON.stringify(body), signal });
  } catch (error) {
    throw signal?.aborted ? error : new ServerError("Coppice does not answer. Is it still running?", 0);
  }
  if (!response.ok) throw new ServerError((await response.json()).error.message, response.status);
  return response;
}

/**
 * @param {string} method
 * @param {string} path
 * @param {unknown} [body]
 * @param {AbortSignal} [signal]
 */
export async function call(method, path, body, signal) {
  return (await send(method, path, body, signal)).json();
}

/**
 * Posts, and yields the data of each event in the response.
 * @param {string} path
 * @param {unknown} body
 * @param {AbortSignal} signal
 */
export async function* events(path, body, signal) {
  const response = await send("POST", path, body, signal);
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  while (reader) {
    const { done, value } = await reader.read();
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines.filter((text) => text.startsWith("data: {"))) {
      const data = JSON.parse(line.slice("data: ".length));
      if (data.error) throw new ServerError(data.error.message, 500);
      yield data;
    }
  }
}
