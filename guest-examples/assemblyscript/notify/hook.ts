// Posts each turn's answer to a web service. As an observer it never holds the turn up, and when
// it throws, the event comes again later.

import { Event, Json, Request, Verdict, handle, host } from "./wasmhooks";
export { wasmhooks_v1 } from "./wasmhooks";

const configured = host.config().get("url");
const url = configured.isNull ? "http://127.0.0.1:8080/turns" : configured.text;

handle((event: Event): Verdict => {
  const body = Json.object().set("id", event.eventId).set("text", event.assistantMessage);
  const request = new Request("POST", url, body.toString())
    .header("Content-Type", "application/json")
    .header("Authorization", "Bearer {{TOKEN}}");
  const status = host.http(request).value.status;
  if (status >= 300) throw new Error(`${url} answered ${status}`);
  return Verdict.pass();
});
