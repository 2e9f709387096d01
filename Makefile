BUILD ?= build
PACKAGES = libevent_core libcrypto libpq inih libxxhash libidn libsystemd
CFLAGS ?= -O2 -g
ALL_CFLAGS = -std=c11 -D_GNU_SOURCE -Iinclude -pthread -Wall -Wextra -Wshadow -Wformat=2 \
	-Wstrict-prototypes -Wmissing-prototypes $(shell pkg-config --cflags $(PACKAGES)) $(CFLAGS)
LDLIBS = $(shell pkg-config --libs $(PACKAGES))
OBJECTS = $(patsubst %.c,$(BUILD)/%.o,$(wildcard src/*.c src/*/*.c))

$(BUILD)/pgsluice: $(OBJECTS)
	$(CC) $(ALL_CFLAGS) -o $@ $^ $(LDLIBS)

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -MMD -c -o $@ $<

-include $(OBJECTS:.o=.d)
