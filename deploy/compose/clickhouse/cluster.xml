<clickhouse>
    <macros>
        <shard>1</shard>
        <replica from_env="REPLICA"/>
    </macros>
    <interserver_http_host from_env="REPLICA"/>
    <zookeeper>
        <node><host>keeper</host><port>9181</port></node>
    </zookeeper>
    <remote_servers replace="replace">
        <demo>
            <shard>
                <internal_replication>true</internal_replication>
                <replica><host>clickhouse-1</host><port>9000</port></replica>
                <replica><host>clickhouse-2</host><port>9000</port></replica>
            </shard>
        </demo>
    </remote_servers>
    <storage_configuration>
        <disks>
            <s3>
                <type>s3</type>
                <endpoint>http://minio:9000/clickhouse/data/</endpoint>
                <region>us-east-1</region>
                <access_key_id>minio</access_key_id>
                <secret_access_key from_env="MINIO_ROOT_PASSWORD"/>
            </s3>
        </disks>
        <policies>
            <s3><volumes><main><disk>s3</disk></main></volumes></s3>
        </policies>
    </storage_configuration>
</clickhouse>
