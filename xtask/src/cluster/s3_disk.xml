<storage_configuration>
  <disks>
    <s3>
      <type>s3</type>
      <endpoint>{endpoint}</endpoint>
      <region>{region}</region>
      <access_key_id>{access_key}</access_key_id>
      <secret_access_key>{secret_key}</secret_access_key>
      <!-- A server must start while the store is down, and fail in seconds what it would retry for minutes. -->
      <skip_access_check>true</skip_access_check>
      <retry_attempts>1</retry_attempts>
      <s3_retry_attempts>1</s3_retry_attempts>
      <s3_max_single_read_retries>1</s3_max_single_read_retries>
      <connect_timeout_ms>5000</connect_timeout_ms>
      <request_timeout_ms>15000</request_timeout_ms>
    </s3>
  </disks>
  <policies>
    <s3><volumes><main><disk>s3</disk></main></volumes></s3>
    <tiered>
      <volumes><hot><disk>default</disk></hot><cold><disk>s3</disk></cold></volumes>
      <!-- Otherwise parts move by themselves on a machine whose disk is nearly full. -->
      <move_factor>0</move_factor>
    </tiered>
  </policies>
</storage_configuration>
