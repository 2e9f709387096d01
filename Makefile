# make                   build/pgsluice, optimised and hardened, and its manual page
# make VARIANT=asan      build/asan/pgsluice; also tsan, werror and coverage
# make SYSTEMD=no        without libsystemd; likewise PAM=no and LDAP=no; `make clean` first
# make install           with PREFIX, SYSCONFDIR and DESTDIR; uninstall keeps the configuration
# make dist, deb         a source tarball, or a Debian package made from it, in build/
# make demo              1,000 clients over 20 servers on a throwaway PostgreSQL
# make test              unit and e2e, in the variants and worker counts that matter
# make unit              unit tests of one VARIANT; UNIT=buffer picks tests/unit/test_buffer.c
# make e2e               end-to-end tests of one VARIANT; WORKERS=4, PYTEST_ARGS='-k cancel'
# make e2e POSTGRES=18   the same on that version of PostgreSQL, which micromamba fetches
# make coverage          unit and e2e once, then the share of lines that ran in each folder of src/
# make fuzz              each fuzz target for FUZZ_SECONDS; FUZZ=sql picks tests/fuzz/fuzz_sql.c
# make soak              real drivers under faults for SOAK_MINUTES, 30; SOAK_SEED repeats a run
# make bench             against PgBouncer; PEER=path, ODYSSEY=path, BENCH_ARGS='--help'
# make reference         writes docs/reference/ from the tables of settings, commands and metrics
# make lint, format, clean
#
# deb, demo, test, coverage, fuzz, soak, bench and lint first install the Debian packages they lack.

VERSION = 0.1.0
BUILD ?= build
PREFIX ?= /usr/local
SYSCONFDIR ?= /etc
# Debian's own, because that is the one that sees Debian's python3-* packages.
PYTHON ?= /usr/bin/python3
JOBS ?= $(shell nproc)
WORKERS ?= 1
MAKEFLAGS += --no-print-directory

# Building

VARIANT = release
release_FLAGS = -O2 -flto=auto -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3
asan_FLAGS = -O1 -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all
tsan_FLAGS = -O1 -fsanitize=thread
# Without LTO, which would put off the optimiser's warnings until a link.
werror_FLAGS = $(filter-out -flto%,$(release_FLAGS)) -Werror
# libFuzzer is clang's, so this is also where clang's warnings are errors.
fuzz_FLAGS = $(asan_FLAGS) -fsanitize=fuzzer-no-link -gline-tables-only -Werror
# Threads share the counters.
coverage_FLAGS = -O0 --coverage -fprofile-update=atomic
ifeq ($(VARIANT),fuzz)
CC = clang
endif
ifndef $(VARIANT)_FLAGS
$(error VARIANT is "$(VARIANT)"; it must be release, asan, tsan, werror, fuzz or coverage)
endif
OUT = $(BUILD)$(if $(filter-out release,$(VARIANT)),/$(VARIANT))

LIBRARIES = libevent_core libevent_extra libssl libcrypto libpq inih libxxhash libidn jansson
SYSTEMD ?= yes
ifeq ($(SYSTEMD),yes)
LIBRARIES += libsystemd
FEATURES += -DWITH_SYSTEMD
endif
PAM ?= yes
LDAP ?= yes
LIBRARIES += $(if $(filter yes,$(PAM)),pam) $(if $(filter yes,$(LDAP)),ldap)
FEATURES += -DWITH_PAM=$(if $(filter yes,$(PAM)),1,0) -DWITH_LDAP=$(if $(filter yes,$(LDAP)),1,0)
SOURCE_FLAGS = -std=c11 -D_GNU_SOURCE -DPGSLUICE_VERSION='"$(VERSION)"' -Iinclude -pthread \
	-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes \
	$(shell pkg-config --cflags $(LIBRARIES)) $(FEATURES) $(CPPFLAGS)
CODE_FLAGS = -g -fPIE -fstack-protector-strong -fstack-clash-protection $($(VARIANT)_FLAGS) $(CFLAGS)
LINK = $(CC) $(CODE_FLAGS) -pthread -pie -Wl,-z,relro,-z,now,--as-needed $(LDFLAGS) -o $@ $^ \
	$(shell pkg-config --libs $(LIBRARIES)) -laio $(LDLIBS)

OBJECTS = $(patsubst %.c,$(OUT)/%.o,$(wildcard src/*/*.c))
UNIT = *
UNIT_TESTS = $(patsubst %.c,$(OUT)/%,$(wildcard $(UNIT:%=tests/unit/test_%.c)))
# Quiet, and parallel unless the caller has chosen.
SUBMAKE_FLAGS = -s $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))

.PHONY: all install uninstall dist deb reference demo test unit e2e coverage soak bench
.PHONY: test-packages lint-packages lint warnings format clean
.DELETE_ON_ERROR:

all: $(OUT)/pgsluice $(OUT)/pgsluice.ini.5

$(OUT)/pgsluice: $(OUT)/src/main.o $(OBJECTS)
	$(LINK)

$(OUT)/pgsluice.ini.5: $(OUT)/pgsluice
	$< --manual >$@

# Appended (q), not replaced (r): files in different folders may share a name.
$(OUT)/libpgsluice.a: $(OBJECTS)
	$(RM) $@
	$(AR) qcs $@ $^

$(UNIT_TESTS): %: %.o $(OUT)/libpgsluice.a
	$(LINK) -lcmocka -lm

$(OUT)/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(CODE_FLAGS) -MMD -MP -c -o $@ $<

# The assembler reads these, so the compiler does not list them.
$(OUT)/src/admin/status_files.o: $(wildcard src/admin/page/*)

-include $(wildcard $(OUT)/src/*.d $(OUT)/src/*/*.d $(OUT)/tests/*/*.d)

clean:
	$(RM) -r $(BUILD)

# Installing

TO = $(DESTDIR)$(PREFIX)
ETC = $(DESTDIR)$(SYSCONFDIR)/pgsluice
ZSH_DIR ?= $(PREFIX)/share/zsh/site-functions
WITH_PATHS = sed -e 's|/usr/local/bin/|$(PREFIX)/bin/|g' -e 's|/etc/pgsluice|$(SYSCONFDIR)/pgsluice|g'
PUT = install -D -m 644

install: all
	install -D -m 755 $(OUT)/pgsluice $(TO)/bin/pgsluice
	$(WITH_PATHS) man/pgsluice.1 | $(PUT) /dev/stdin $(TO)/share/man/man1/pgsluice.1
	$(PUT) -t $(TO)/share/man/man5 $(OUT)/pgsluice.ini.5
	$(WITH_PATHS) systemd/pgsluice.service | $(PUT) /dev/stdin $(TO)/lib/systemd/system/pgsluice.service
	$(PUT) -t $(TO)/lib/systemd/system systemd/pgsluice.socket
	$(PUT) systemd/pgsluice.sysusers $(TO)/lib/sysusers.d/pgsluice.conf
	$(PUT) completion/pgsluice.bash $(TO)/share/bash-completion/completions/pgsluice
	$(PUT) completion/pgsluice.zsh $(DESTDIR)$(ZSH_DIR)/_pgsluice
	$(PUT) -t $(TO)/share/pgsluice etc/prometheus-alerts.yml etc/grafana-dashboard.json
	test -e $(ETC)/pgsluice.ini || $(PUT) -t $(ETC) etc/pgsluice.ini
	test -e $(ETC)/userlist.txt || install -D -m 640 -t $(ETC) etc/userlist.txt

uninstall:
	$(RM) -r $(DESTDIR)$(ZSH_DIR)/_pgsluice $(addprefix $(TO)/,bin/pgsluice share/pgsluice \
		share/man/man1/pgsluice.1 share/man/man5/pgsluice.ini.5 lib/sysusers.d/pgsluice.conf \
		lib/systemd/system/pgsluice.service lib/systemd/system/pgsluice.socket \
		share/bash-completion/completions/pgsluice)

# Shipping

DIST = pgsluice-$(VERSION)
DIST_FILES = .ci .clang-format .clang-tidy .flake8 .gitignore .mypy.ini CHANGELOG.md LICENSE \
	Makefile README.md completion debian docs etc include man src systemd tests

# The same files give the same bytes, whoever owns them and whenever they were written.
dist:
	@mkdir -p $(BUILD)
	tar -cf $(BUILD)/$(DIST).tar.gz -I 'gzip -9n' --transform 's|^|$(DIST)/|S' --format=gnu \
		--sort=name --mtime=2020-01-01Z --owner=0 --group=0 --numeric-owner \
		--mode=u=rwX,go=rX,a-s --exclude=__pycache__ --exclude='.*_cache' $(DIST_FILES)

deb: dist
	$(NEED) build deb
	$(RM) -r $(BUILD)/$(DIST)
	tar -xf $(BUILD)/$(DIST).tar.gz -C $(BUILD)
	cd $(BUILD)/$(DIST) && MAKEFLAGS= dpkg-buildpackage --build=binary --no-sign

# Running

NEED = @tests/support/packages.sh
RUN = PGSLUICE=$(abspath $(OUT)/pgsluice) PYTHONPATH=$(CURDIR)/tests
NODE_PG_VERSION = 8.16.3
NODE_PG = $(abspath $(BUILD))/node-pg-$(NODE_PG_VERSION)

reference: $(OUT)/pgsluice
	$(RUN) $(PYTHON) -m support.reference

demo:
	$(NEED) build postgres
	@echo Building $(OUT)/pgsluice
	@$(MAKE) $(SUBMAKE_FLAGS) all
	@$(RUN) exec $(PYTHON) -m support.demo

DELAY = $(OUT)/tests/bench/delay
CALLERS = $(OUT)/tests/bench/callers

$(DELAY): $(DELAY).o
	$(LINK)

$(CALLERS): $(CALLERS).o
	$(LINK) -lm

bench:
	$(NEED) build postgres $(if $(PEER),,peer)
	@echo Building $(OUT)/pgsluice
	@$(MAKE) $(SUBMAKE_FLAGS) all $(DELAY) $(CALLERS)
	@$(RUN) exec $(PYTHON) -m bench --relay $(DELAY) --callers $(CALLERS) --output $(BUILD) \
		$(if $(PEER),--peer $(PEER)) $(if $(ODYSSEY),--odyssey $(ODYSSEY)) $(BENCH_ARGS)

SOAK_MINUTES ?= 30

soak:
	$(NEED) build postgres drivers
	@echo Building $(OUT)/pgsluice
	@$(MAKE) $(SUBMAKE_FLAGS) $(OUT)/pgsluice $(NODE_PG)/node_modules/pg
	@$(RUN) NODE_PATH=$(NODE_PG)/node_modules exec $(PYTHON) -u -m soak --output $(OUT)/soak \
		--minutes $(SOAK_MINUTES) $(if $(SOAK_SEED),--seed $(SOAK_SEED))

THREADED_UNITS = atom auth pool_threads resolver stats worker
# These spend their time in other people's programs, so they run once.
OTHERS_PROGRAMS = tools drop_in browser shipping

test-packages:
	$(NEED) build postgres test fuzz

test: test-packages
	$(MAKE) $(SUBMAKE_FLAGS) -O unit VARIANT=asan
	$(MAKE) $(SUBMAKE_FLAGS) -O unit VARIANT=tsan UNIT='$(THREADED_UNITS)'
	$(MAKE) $(SUBMAKE_FLAGS) -O fuzz-brief VARIANT=fuzz
	PGSLUICE_SEEDS=1 $(MAKE) $(SUBMAKE_FLAGS) e2e WORKERS=4
	PGSLUICE_SEEDS=2 $(MAKE) $(SUBMAKE_FLAGS) e2e WORKERS=1 VARIANT=asan \
		PYTEST_ARGS='-m "not direct" $(OTHERS_PROGRAMS:%=--ignore tests/e2e/test_%.py)'
	PGSLUICE_SEEDS=1 $(MAKE) $(SUBMAKE_FLAGS) e2e WORKERS=4 VARIANT=tsan \
		PYTEST_ARGS='-m "threaded and not direct"'

unit: $(UNIT_TESTS:=.run)
	$(if $^,,$(error no unit test matches tests/unit/test_$(UNIT).c))

%.run: %
	timeout --foreground --verbose 300 $<

OTHER_BINDIR = $(if $(POSTGRES),$(abspath $(BUILD))/postgresql-$(POSTGRES)/bin)

# The tests mostly wait, so more of them run at once than there are cores.
e2e: $(OUT)/pgsluice $(NODE_PG)/node_modules/pg $(OTHER_BINDIR)
	@echo "End-to-end tests: $(VARIANT) build, workers = $(WORKERS)"
	$(RUN) PGSLUICE_WORKERS=$(WORKERS) NODE_PATH=$(NODE_PG)/node_modules \
		$(OTHER_BINDIR:%=PG_BINDIR=%) \
		$(PYTHON) -m pytest tests/e2e -n $$((2 * $(JOBS))) --maxprocesses 8 $(PYTEST_ARGS)

# Debian's node-pg cannot be installed beside a Node.js from elsewhere.
$(NODE_PG)/node_modules/pg:
	@echo "Installing node-postgres from npm into $(NODE_PG)"
	npm install --prefix $(NODE_PG) --ignore-scripts --no-audit --no-fund pg@$(NODE_PG_VERSION)

$(abspath $(BUILD))/postgresql-%/bin:
	@echo "Installing PostgreSQL $* from conda-forge into $(@D)"
	micromamba create --quiet --yes --prefix $(@D) --override-channels -c conda-forge postgresql=$*

COUNTS = $(BUILD)/coverage

# A process adds its counts as it exits, as the pooler does after any signal that stops it in order.
# A failed test fails the target, but only after the report.
coverage:
	$(NEED) build postgres test coverage
	@$(RM) $(COUNTS)/src/*.gcda $(COUNTS)/*/*/*.gcda
	@status=0; \
	$(MAKE) $(SUBMAKE_FLAGS) -O -k unit VARIANT=coverage || status=1; \
	$(MAKE) $(SUBMAKE_FLAGS) e2e VARIANT=coverage WORKERS=4 || status=1; \
	gcovr -j $(JOBS) --filter src/ --txt $(COUNTS)/lines.txt --csv $(COUNTS)/files.csv $(COUNTS) && \
	awk -f tests/support/coverage.awk $(COUNTS)/files.csv && \
	echo "The lines that did not run are in $(COUNTS)/lines.txt" && exit $$status

include tests/fuzz/fuzz.mk

# Checking

C_FILES = $(wildcard src/*.c src/*/*.[ch] include/pgsluice/*/*.h tests/*/*.[ch])

lint-packages:
	$(NEED) build lint

lint: lint-packages
	clang-format --dry-run --Werror $(C_FILES)
	$(PYTHON) tests/support/layers.py
	$(PYTHON) -m flake8 tests
	$(PYTHON) -m mypy --cache-dir $(BUILD)/mypy
	shellcheck .ci/run tests/support/*.sh completion/*.bash debian/post*
	$(MAKE) $(SUBMAKE_FLAGS) -O -k warnings VARIANT=werror

warnings: $(patsubst %.c,$(OUT)/%.tidy,$(filter %.c,$(C_FILES)))
.SECONDARY: $(patsubst %.c,$(OUT)/%.o,$(filter %.c,$(C_FILES)))

# Depending on the object brings in its headers.
$(OUT)/%.tidy: %.c $(OUT)/%.o .clang-tidy
	clang-tidy --quiet $< -- $(SOURCE_FLAGS)
	@touch $@

format:
	clang-format -i $(C_FILES)
