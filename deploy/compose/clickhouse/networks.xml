<!-- The shipped user may connect only over loopback. Docker's networks are in the private ranges. -->
<clickhouse>
    <users>
        <replwatch>
            <networks replace="replace">
                <ip>127.0.0.1</ip>
                <ip>10.0.0.0/8</ip>
                <ip>172.16.0.0/12</ip>
                <ip>192.168.0.0/16</ip>
            </networks>
        </replwatch>
    </users>
</clickhouse>
