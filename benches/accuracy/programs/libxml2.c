/* libxml2. A request is an XPath expression, a tab and a document, which is also written out. */
#include <libxml/parser.h>
#include <libxml/xpath.h>
#include <string.h>

#include "service.h"

static void skip_error(void *unused, const char *format, ...) {}

void start(void) { xmlInitParser(); }

void handle(const char *request) {
    xmlSetGenericErrorFunc(NULL, skip_error);
    const char *text = strchr(request, '\t') + 1;
    xmlDocPtr document = xmlReadMemory(text, strlen(text), NULL, NULL, XML_PARSE_NONET);
    if (!document) return;

    xmlChar *path = xmlStrndup(BAD_CAST request, text - request - 1), *written;
    xmlXPathContextPtr context = xmlXPathNewContext(document);
    xmlXPathFreeObject(xmlXPathEvalExpression(path, context));
    xmlXPathFreeContext(context);
    int length;
    xmlDocDumpFormatMemory(document, &written, &length, 1);
    xmlFree(written);
    xmlFree(path);
    xmlFreeDoc(document);
}
