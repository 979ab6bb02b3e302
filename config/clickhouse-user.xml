<!-- The least that replwatch needs. Copy this to /etc/clickhouse-server/users.d/ on every server, and set
     REPLWATCH_CLICKHOUSE_PASSWORD in the server's environment first. -->
<clickhouse>
    <profiles>
        <replwatch>
            <!-- Reveals frozen parts, and a readonly=1 user can get it only from its profile.
                 Remove it on a server too old to know it. -->
            <traverse_shadow_remote_data_paths>1</traverse_shadow_remote_data_paths>
            <readonly>1</readonly>
        </replwatch>
    </profiles>
    <users>
        <replwatch>
            <password from_env="REPLWATCH_CLICKHOUSE_PASSWORD"/>
            <profile>replwatch</profile>
            <!-- Widen this to where replwatch runs, for example <ip>10.0.0.0/8</ip>. -->
            <networks>
                <ip>127.0.0.1</ip>
                <ip>::1</ip>
            </networks>
            <grants>
                <query>GRANT SELECT ON system.*</query>
                <!-- Without these, tables are silently absent from system.replicas and system.parts.
                     They give no access to rows. -->
                <query>GRANT SHOW TABLES, SHOW DATABASES ON *.*</query>
            </grants>
        </replwatch>
    </users>
</clickhouse>
