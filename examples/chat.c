// chat [MODEL] streams an answer. Build it with: cc chat.c -o chat $(pkg-config --cflags --libs coppice)

#include <coppice/coppice.h>
#include <stdio.h>

int main(int argc, char** argv) {
  coppice_session* session = NULL;
  coppice_stream* stream = NULL;
  const coppice_event* event = NULL;
  const coppice_text model = coppice_text_of(argc > 1 ? argv[1] : "smollm2:1.7b");
  const coppice_text message = coppice_text_of("What is the capital of France?");
  const coppice_text options = coppice_text_of("{\"temperature\": 0, \"max_tokens\": 48}");

  coppice_status status = coppice_session_open(model, coppice_text_of(""), &session);
  if (status == COPPICE_OK) status = coppice_session_send(session, message, options, &stream);
  while (status == COPPICE_OK && (status = coppice_stream_next(stream, -1, &event)) == COPPICE_OK) {
    if (event->kind == COPPICE_EVENT_TEXT) fwrite(event->text.data, 1, event->text.size, stdout);
    if (event->kind == COPPICE_EVENT_END) {
      printf("\n%.0f tokens a second\n", event->reply->tokens_per_second);
      break;
    }
    fflush(stdout);
  }
  if (status != COPPICE_OK) fprintf(stderr, "%s\n", coppice_last_error());
  coppice_stream_free(stream);
  coppice_session_free(session);
  return status != COPPICE_OK;
}
