# Alibaba Cloud Model Studio, international region. A key works only in the region that issued it.
name: qwen2.5-72b-instruct
base_url: https://dashscope-intl.aliyuncs.com/compatible-mode/v1
api_key_env: DASHSCOPE_API_KEY
