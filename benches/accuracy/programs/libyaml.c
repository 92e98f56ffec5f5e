/* LibYAML. A request is a stream of documents, which are loaded and written out again. */
#include <string.h>
#include <yaml.h>

#include "service.h"

static int discard(void *unused, unsigned char *bytes, size_t size) { return 1; }

void start(void) {}

void handle(const char *request) {
    yaml_parser_t parser;
    yaml_emitter_t emitter;
    yaml_document_t document;
    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, (const unsigned char *)request, strlen(request));
    yaml_emitter_initialize(&emitter);
    yaml_emitter_set_output(&emitter, discard, NULL);
    while (yaml_parser_load(&parser, &document)) {
        if (!yaml_document_get_root_node(&document)) {
            yaml_document_delete(&document);
            break;
        }
        /* This frees the document. */
        yaml_emitter_dump(&emitter, &document);
    }
    yaml_emitter_delete(&emitter);
    yaml_parser_delete(&parser);
}
