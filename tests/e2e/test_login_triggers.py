"""What a login event trigger sets lasts for every client, though it runs once for each server."""

import pytest

from support.versions import since

pytestmark = since(17)


@pytest.fixture
def on_login(superuser):
    """on_login(statements) has every login but the superuser's run them."""

    def create(body, security="INVOKER"):
        superuser.query(f"""CREATE SCHEMA login; GRANT USAGE ON SCHEMA login TO PUBLIC;
            CREATE FUNCTION login.choose_region() RETURNS text
                RETURN set_config('app.region', 'north', false);
            CREATE FUNCTION login.choose_tenant() RETURNS text LANGUAGE sql
                AS $$SELECT set_config('App.Tenant', session_user, false)$$;
            CREATE FUNCTION login.run() RETURNS event_trigger LANGUAGE plpgsql SECURITY {security}
                AS $$BEGIN IF session_user <> 'postgres' THEN {body}; END IF; END$$;
            CREATE EVENT TRIGGER on_login ON login EXECUTE FUNCTION login.run()""")

    yield create
    superuser.query("DROP SCHEMA login CASCADE")


FORCE_A_SCRUB = "DO $$BEGIN EXECUTE 'SET lock' || '_timeout = 5000'; END$$"


@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_every_client_has_what_a_login_trigger_sets(on_login, start_pooler, postgres, mode):
    on_login("""SET work_mem = '7MB'; SET "app".level = 3; PERFORM login.choose_tenant();
        PERFORM login.choose_region(); SET search_path = login; SET ROLE app""")
    read = """SELECT current_user, current_setting('work_mem'), current_setting('search_path'),
        current_setting('app.level'), current_setting('app.tenant'),
        current_setting('app.region')"""
    with postgres.endpoint("other", "other-secret", "app").connect() as client:
        expected = client.query(read)
    assert expected == [("app", "7MB", "login", "3", "other", "north")]

    pooler = start_pooler(default_pool_size=1, pool_mode=mode)
    for leaves in (FORCE_A_SCRUB, "RESET ROLE; SET app.tenant = 'x'", "DISCARD ALL", "SELECT"):
        with pooler.app("other").connect() as client:
            assert client.query(read) == expected
            client.query(leaves)


def test_a_setting_beyond_the_users_rights_is_dropped_with_a_warning(on_login, start_pooler):
    on_login("SET work_mem = '7MB'; SET log_statement = ddl", "DEFINER")
    pooler = start_pooler(default_pool_size=1)
    for name in "ab":
        client = pooler.connect(application_name=name)
        client.query(FORCE_A_SCRUB)
        assert client.query("SHOW work_mem; SHOW log_statement") == [("7MB",), ("none",)]
    pooler.wait_for_log('a login trigger sets "log_statement"')
