// Percent-decodes the same inputs over and over. None of them has a lower-case hex digit, a `+`,
// an encoded NUL or too many bytes. One has a broken escape.
#include "target.h"

enum { BAD_ESCAPE = -1, TOO_LONG = -2, HAS_NUL = -3 };

static volatile unsigned long spaces, lower_case, bad_escapes, refusals;

static APART int hex_value(char digit) {
    if (digit >= '0' && digit <= '9') // @compound
        return digit - '0';
    if (digit >= 'A' && digit <= 'F')
        return digit - 'A' + 10;
    if (digit >= 'a' && digit <= 'f') {
        lower_case++; // @dead
        return digit - 'a' + 10;
    }
    return -1;
}

static APART int refuse(int error) {
    refusals++; // @dead
    return error;
}

static APART int decode(const char *in, char *out, int room) {
    int length = 0;
    for (; *in; in++) {
        int byte = *in, high, low; // @common
        if (length == room) // @one-way
            return refuse(TOO_LONG);
        if (byte == '+') { // @one-way
            spaces++; // @dead
            byte = ' ';
        } else if (byte == '%') { // @both-ways
            if ((high = hex_value(in[1])) < 0 || (low = hex_value(in[2])) < 0) { // @compound
                bad_escapes++; // @error
                return BAD_ESCAPE;
            }
            byte = high << 4 | low; // @common
            if (byte == 0)
                return refuse(HAS_NUL);
            in += 2;
        }
        out[length++] = (char)byte; // @common
    }
    return length;
}

int main(void) {
    static const char *const inputs[] = {
        "/index.html", "/search?q=caf%C3%A9%20au%20lait", "/a%2Fb%2Fc", "/discount/100%!",
    };
    ready();
    for (unsigned turn = 0;; turn++) {
        char out[64];
        KEEP(decode(inputs[turn % 4], out, sizeof out));
    }
}
