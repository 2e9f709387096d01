/* test_scram.c - the arithmetic of SCRAM, the forms of a secret, and the keyring. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

/* cmocka's macro would hide the function of base/error.h. */
#undef fail

#include "pgsluice/auth/auth.h"
#include "pgsluice/auth/keyring.h"
#include "pgsluice/auth/secret.h"

#define RFC_NONCE "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"
#define RFC_SALT "W22ZaJ0SNY7soEsUEjb6gQ=="
#define KEY "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="

/* Each password, and the rolpassword that PostgreSQL 15 made of it. */
static const char *const postgresql_secrets[][2] = {
	/* ASCII */
	{"correct horse",
         "SCRAM-SHA-256$4096:DMwOwDUFuTu1Mz1xjn8I2w==$"
         "Q/UOhu0gISjn3i7FZA+W1XZhZzneSrHz7rG/72oV3Yg=:X6N8Ew1/VPEPqdnvF2ObZgxoUUa/8bB6p2PqL0HBUZU="},
	/* ASCII is left alone, control characters too */
	{"tab\011here",
         "SCRAM-SHA-256$4096:0geySJcF0rwrM8s6bWZ/Kw==$"
         "R14BW67sHwQHmg2ec1MvWn5KVGhmkU42nOeJfpL2fCY=:VtEEsQg0rVwbN5uolfh3DA6+2MyRwDnNE1LapplYpKo="},
	/* already normal */
	{"p\303\244ssw\303\266rd",
         "SCRAM-SHA-256$4096:Fyz+IeQUV+EtkyE4GIG63Q==$"
         "HcVvaIcoQXrM75LMfTj7+U+M6Bbxxr3Yaw4lFkgC7cM=:oo2FpbISsz67q1BcStNd6RI2B6s99ehGX6ANCA3vQk8="},
	/* composed */
	{"pa\314\210ss",
         "SCRAM-SHA-256$4096:T5CpF0eqGjDdJfVOV33rLw==$"
         "SmMRah5MZMbxkFb9WE+GFDMqDrfhEyL92w2A+DZ6D9Q=:BS+eJPLrFn24HugVtZKtLY7fR3pdfgCcSzGzmnEcyo4="},
	/* soft hyphen dropped */
	{"I\302\255X",
         "SCRAM-SHA-256$4096:TWF1Sbih4GiSxU4a3Wxjig==$"
         "Z2VYpYLT7schuuvIowVbvGK6EOxJ0QfSl94TYhASep0=:zVXOu1Z8u7edBJMuzRiwpoPiGm1qriA7++yctDSZ/vc="},
	/* compatibility form */
	{"\342\205\250",
         "SCRAM-SHA-256$4096:C+ZBAP+4bzSAIkS0yWY3tQ==$"
         "9RUGlWNsHuTRUWyHXi63lPb7wCQRSWwZj1EPG3FVoNI=:5GELO+t7Ts55jpVUgOYm54QuzbZD5ocVsqnG3U5Y6XM="},
	/* no-break space */
	{"a\302\240b",
         "SCRAM-SHA-256$4096:ZsKW0qlWTb/JsPifC4Gr4Q==$"
         "D+nxQ61aBs/u1dn9GHW9zzUIZTvd+ARSxKzSGXR+mSI=:k/vHnyeyJJDyIk373Xxn0rYjocSnr0fDB1Q52KalnAQ="},
	/* zero-width space */
	{"a\342\200\213b",
         "SCRAM-SHA-256$4096:tv5IbPnaKjpNALbO7f24DQ==$"
         "YzFVsVcI7VNUJD6MXd6jsF4k/eJxvL5nbeqgaxZMpn8=:3s2KJ4erOWo0IB+V54HPJoY63L8X7AJ5aOxyuDGBnA4="},
	/* not UTF-8 */
	{"caf\351",
         "SCRAM-SHA-256$4096:JQ+HRCX5smXIAKtKiNh2Ow==$"
         "nhFy82+aajvT67JjH1XkmjPIrTHAaAq8rbnyp4h42KI=:JXV5IrjzEr7nolAlysRyC/5HXRlhaWIKgeAloO7dnz8="},
	/* a surrogate */
	{"\302\252\355\240\200",
         "SCRAM-SHA-256$4096:4QbHuWi+476+8xfp85qHTg==$"
         "nvprzHL3chq35YDpyiGSv/y8vQoaXZRi+R7NEUFPruY=:Q8fpRFoYFjDT0DwHexHUUFp1dM5tL6TvI8rCWD9Paho="},
	/* past U+10FFFF */
	{"\302\252\364\220\200\200",
         "SCRAM-SHA-256$4096:b0DhvQuXSgCc885wz6Fd7g==$"
         "L7CdJS6IIDn1jJIGE1baJjzKw6k6ifSTF712tlyAuwI=:IzFTbdUebTyHSXbjO8khgeR8n7GsfgYqtiGFIniuQ68="},
	/* prohibited */
	{"\302\252\007",
         "SCRAM-SHA-256$4096:FO8jfQG92BaJxwa8toHZvg==$"
         "PwjSdWegVkp1YGuP1MAE/EF5WOneZCWjZqscF0r93z8=:lQ3Nq6d+e/qxJP8HVmgN1hlf3NamRNiHXtRbaawEyHI="},
	/* unassigned in Unicode 3.2 */
	{"\302\252\360\237\230\200",
         "SCRAM-SHA-256$4096:CofoOa917fyP8p2nTaOMAw==$"
         "4r5dIFye3d3cyM1VsVM+xZnS1PrOAYf0WMD/kmU7OOs=:zQFPcZTRmT9yzcli3fAvpdKBmK24kKoTrOa9TEPhzCI="},
	/* nothing is left */
	{"\302\255",
         "SCRAM-SHA-256$4096:cY68TXoxXjWDizYgBODTFA==$"
         "PVck157IdGDJGsQ5z0GsXAw5/VG38h7p1OzvNwVbfRA=:Sa4Rlo2ObrET2qGJMDc4xI+E8o+KcgIYtra5LrMXMYE="},
	/* mixed directions */
	{"\330\247\302\252",
         "SCRAM-SHA-256$4096:INMkQMuJ6MRA/1p+yLECaA==$"
         "/NmTOL5ApJyeZ2sBe8OhwLFpAJXtVMcun8NgudiQ0tc=:gUrG/zghBiN/x6m81CtawDjPGav1eoetoyRy9fRpjhc="},
	/* right to left */
	{"\330\247\357\272\215",
         "SCRAM-SHA-256$4096:rAJz0nCwu2V/WceyXbh8fg==$"
         "r45tV9HpqlDEJUgWzyMHsAvk7wPoe7e+vrYiCAi5WTM=:gCkAmPogj4ym2YfOipCUmC+kDqDVygXv2JiOiRmrQew="},
	/* prohibited only before normalising */
	{"a\315\200",
         "SCRAM-SHA-256$4096:GN/g01qasBgn1FTCmRw1iQ==$"
         "vza4usZTT9wO/VKpx6Y9DMWHPRVpzHXo9m1hHvQjAEU=:wqrh2Oxm9AjN3PI648GnH+UKB2gfqOEJ3qL2FgqXju0="},
	/* mixed directions only after normalising */
	{"\330\247\342\204\242\330\247",
         "SCRAM-SHA-256$4096:rCDY5iJjQdlO8qpiKJaadw==$"
         "B9PAzAXUSD1sM1jsZGZ7VKsLYzZ7d4WP90dH0GSxTIs=:tfyHDPtXrxnzfx4mHkvCyyC5q6F7TIGbnUuGyh2TVBo="},
	/* grows 18-fold */
	{"\357\267\272",
         "SCRAM-SHA-256$4096:6oJFg1KEc6QGkqXbWr+wsA==$"
         "pqnMLzZD4DZVh14/xYATWOwhyavj2jRi1rmcZzINfhE=:4VyuLgcgzdSu/hFCk+3Uu1EcT73izn6bRS5r/pCE+40="},
	/* Hangul */
	{"\341\204\222\341\205\241\341\206\253",
         "SCRAM-SHA-256$4096:aj+5jzUHE31c2s1eJX1aHg==$"
         "ikyaE9GUgiGbTY4Q/WjjkymeerePDE1mEziRlDaIVAo=:WKH9KMoO6tsKkOu2pmWk1E+RAdS+5qkepq95opZH220="},
};

static struct error err;

static int set_up(void **state)
{
	(void)state;
	return auth_init(span_of_text("seed"), &err) ? 0 : -1;
}

static void assert_base64(struct span bytes, const char *expected)
{
	struct buffer text = {0};

	base64_append(&text, bytes);
	assert_string_equal(buffer_text(&text), expected);
	buffer_free(&text);
}

static void the_example_of_rfc_7677_comes_out(void **state)
{
	struct scram_transcript transcript = {0};
	struct scram_salting salting;
	struct scram_keys keys;
	struct digest value;

	(void)state;
	buffer_append_text(&transcript.text, "n=user,r=rOprNGfwEbeRWgbNEkqO,r=" RFC_NONCE
	                                     ",s=" RFC_SALT ",i=4096,c=biws,r=" RFC_NONCE);
	assert_true(scram_parse_salting(span_of_text("4096"), span_of_text(RFC_SALT), &salting));
	assert_true(scram_derive("pencil", &salting, &keys, &err));

	value = keys.client;
	assert_true(scram_mask(&transcript, &keys, &value, &err));
	assert_base64(digest_span(&value), "dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=");
	assert_true(scram_server_signature(&transcript, &keys, &value, &err));
	assert_base64(digest_span(&value), "6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
	buffer_free(&transcript.text);
}

static void passwords_give_the_keys_that_postgresql_stored(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(postgresql_secrets); i++) {
		struct secret secret;
		struct scram_keys keys;

		assert_true(secret_init(&secret, "t", postgresql_secrets[i][1]));
		assert_int_equal(secret.kind, SECRET_SCRAM);
		assert_true(scram_derive(postgresql_secrets[i][0], &secret.salting, &keys, &err));
		if (!digest_equals(&keys.stored, &secret.keys.stored))
			assert_string_equal(postgresql_secrets[i][0], "a password that matches");
		assert_true(digest_equals(&keys.server, &secret.keys.server));
		secret_clear(&secret);
	}
}

static void what_is_not_quite_a_hash_is_a_password(void **state)
{
	static const char *const passwords[] = {
		"md5",
		"md527D601E4766EF321BAB4559B3758B31C",
		"md527d601e4766ef321bab4559b3758b31c0",
		"SCRAM-SHA-256$",
		"SCRAM-SHA-1$4096:" RFC_SALT "$" KEY ":" KEY,
		"SCRAM-SHA-256$0:" RFC_SALT "$" KEY ":" KEY,
		"SCRAM-SHA-256$2147483648:" RFC_SALT "$" KEY ":" KEY,
		"SCRAM-SHA-256$4096:$" KEY ":" KEY,
		"SCRAM-SHA-256$4096:" RFC_SALT "$" KEY ":" RFC_SALT,
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(passwords); i++)
		assert_int_equal(secret_kind_of(passwords[i]), SECRET_PLAIN);
	assert_int_equal(secret_kind_of("SCRAM-SHA-256$2147483647:AA==$" KEY ":" KEY),
	                 SECRET_SCRAM);
	assert_int_equal(secret_kind_of(""), SECRET_NONE);
	assert_int_equal(secret_kind_of(NULL), SECRET_NONE);
}

static void base64_is_strict(void **state)
{
	static const char *const bad[] = {"A",    "AA=",   "A===",     "====",     "AA=A",
	                                  " AAA", "AA\n=", "AA==AAAA", "AAAAAAAA", "AA-_"};
	static const char *const good[] = {"+w==", "/+8=", "AAEC", "AAECAw==", "AAECAwQ="};
	uint8_t bytes[5];

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
		assert_int_equal(base64_decode(span_of_text(bad[i]), bytes, sizeof(bytes)), 0);
	for (size_t i = 0; i < ARRAY_LENGTH(good); i++) {
		assert_int_equal(base64_decode(span_of_text(good[i]), bytes, sizeof(bytes)), i + 1);
		assert_base64((struct span){bytes, i + 1}, good[i]);
	}
}

/* HMAC-SHA-256 of the name under SHA-256 of the seed, as Python's hmac module gives it. */
static void an_invented_salt_depends_on_the_seed_and_the_name_alone(void **state)
{
	struct scram_salting salting;

	(void)state;
	assert_true(keyring_invent_salt("alice", &salting, &err));
	assert_base64(scram_salt(&salting), "Nkjo5H7BzRRyPLYEAU5NZw==");
}

static struct keyring_label numbered(enum keyring_shelf shelf, uint32_t number)
{
	struct keyring_label label = {.shelf = shelf};

	memcpy(label.digest.bytes, &number, sizeof(number));
	return label;
}

static void a_full_shelf_forgets_only_its_own_longest_unused_keys(void **state)
{
	struct keyring_label revealed = numbered(KEYRING_REVEALED, 1);
	struct keyring_label in_use = numbered(KEYRING_DERIVED, 0);
	struct keyring_label unused = numbered(KEYRING_DERIVED, 1);
	struct keyring_label next = numbered(KEYRING_DERIVED, 2);
	struct scram_keys keys = {0};

	(void)state;
	assert_true(keyring_keep(&revealed, &keys));
	for (uint32_t i = 0; i <= KEYRING_CAPACITY; i++) {
		struct keyring_label label = numbered(KEYRING_DERIVED, i);

		assert_true(keyring_keep(&label, &keys));
		assert_true(keyring_find(&in_use, NULL));
	}
	assert_false(keyring_find(&unused, NULL));
	assert_true(keyring_find(&next, NULL));
	assert_true(keyring_find(&revealed, NULL));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_example_of_rfc_7677_comes_out),
		cmocka_unit_test(passwords_give_the_keys_that_postgresql_stored),
		cmocka_unit_test(what_is_not_quite_a_hash_is_a_password),
		cmocka_unit_test(base64_is_strict),
		cmocka_unit_test(an_invented_salt_depends_on_the_seed_and_the_name_alone),
		cmocka_unit_test(a_full_shelf_forgets_only_its_own_longest_unused_keys),
	};

	return cmocka_run_group_tests(tests, set_up, NULL);
}
