/* Expat. A request is an XML document, which may be malformed. */
#include <expat.h>
#include <string.h>

#include "service.h"

static void skip_element(void *unused, const char *name, const char **attributes) {}

void start(void) {}

void handle(const char *request) {
    XML_Parser parser = XML_ParserCreateNS(NULL, '|');
    XML_SetHashSalt(parser, 1);
    XML_SetStartElementHandler(parser, skip_element);
    XML_Parse(parser, request, strlen(request), 1);
    XML_ParserFree(parser);
}
