-- The least that replwatch needs. Change the password, then run this on every server
-- (or add ON CLUSTER to each statement).

-- A readonly=1 user cannot change settings, so the one that reveals frozen parts is set here.
-- Remove it on a server too old to know it.
CREATE SETTINGS PROFILE IF NOT EXISTS replwatch SETTINGS readonly = 1, traverse_shadow_remote_data_paths = 1;

CREATE USER IF NOT EXISTS replwatch IDENTIFIED WITH sha256_password BY 'CHANGE_ME' SETTINGS PROFILE 'replwatch';

GRANT SELECT ON system.* TO replwatch;

-- Without these, tables are silently absent from system.replicas and system.parts. They give no access to rows.
GRANT SHOW TABLES, SHOW DATABASES ON *.* TO replwatch;
