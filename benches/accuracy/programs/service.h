/* What each program gives to service.c, which has main(). */

void start(void);

/* Serves one line of the program's request file. Calls never overlap. */
void handle(const char *request);
