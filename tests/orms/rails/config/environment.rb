require "rails"
require "active_record/railtie"

class Gallery < Rails::Application
  config.load_defaults 6.1
  config.root = File.dirname(__dir__)
  config.eager_load = false
  config.active_record.schema_format = :ruby
end

Rails.application.initialize!
